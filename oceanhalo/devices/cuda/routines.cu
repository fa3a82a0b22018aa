// What the routines share. The host puts `real` and DIMENSIONS in front. One thread takes one item.

typedef long long word;
typedef unsigned long long bits;

#define ROUTINE extern "C" __global__ void
#define ITEM(n) \
    const word n = (word)blockIdx.x * blockDim.x + threadIdx.x; \
    if (n >= count) return
