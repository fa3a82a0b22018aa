// As much of CUDA as the kernels use. No header is included, as under bare NVRTC.
#define __global__
#define __device__
#define __launch_bounds__(threads)
struct Dim { unsigned x, y, z; };
static Dim gridDim, blockDim, blockIdx, threadIdx;

#define MATHS1(name) extern "C" double name(double); extern "C" float name##f(float);
#define MATHS2(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
MATHS1(sqrt) MATHS1(fabs) MATHS1(floor) MATHS1(ceil) MATHS1(rint) MATHS1(exp) MATHS1(expm1) MATHS1(log) MATHS1(log2)
MATHS1(log10) MATHS1(log1p) MATHS1(cbrt) MATHS1(sin) MATHS1(cos) MATHS1(tan) MATHS1(sinh) MATHS1(cosh)
MATHS1(tanh) MATHS1(asin) MATHS1(acos) MATHS1(atan) MATHS2(atan2) MATHS2(pow) MATHS2(hypot) MATHS2(copysign)

template <class To> To load(const void* from) { To to; __builtin_memcpy(&to, from, sizeof to); return to; }
inline float __int_as_float(int bits) { return load<float>(&bits); }
inline double __longlong_as_double(long long bits) { return load<double>(&bits); }
inline long long __double_as_longlong(double value) { return load<long long>(&value); }
inline int atomicAdd(int* to, int value) { return (*to += value) - value; }
inline unsigned long long atomicAdd(unsigned long long* to, unsigned long long value) { return (*to += value) - value; }
inline void atomicMax(unsigned long long* to, unsigned long long value) { if (value > *to) *to = value; }

template <class... Args> bool sizes_match(void (*)(Args...), const long* sizes)
{
    return (... && (*sizes++ == sizeof(Args))) && *sizes == 0;
}

// Blocks and threads run backwards, so that a kernel cannot lean on their order.
template <unsigned long... n> struct Numbered {
    template <class... Args> static void launch(void (*kernel)(Args...), char** values)
    {
        for (blockIdx.z = gridDim.z; blockIdx.z--;)
            for (blockIdx.y = gridDim.y; blockIdx.y--;)
                for (blockIdx.x = gridDim.x; blockIdx.x--;)
                    for (threadIdx.z = blockDim.z; threadIdx.z--;)
                        for (threadIdx.y = blockDim.y; threadIdx.y--;)
                            for (threadIdx.x = blockDim.x; threadIdx.x--;) kernel(load<Args>(values[n])...);
    }
};

template <class... Args> void launch_all(void (*kernel)(Args...), char** values)
{
    Numbered<__integer_pack(sizeof...(Args))...>::launch(kernel, values);
}

// CuPy compiles with -ftz=true, which flushes subnormals in float32 alone.
#ifdef __x86_64__
inline unsigned long get_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_mode(unsigned long mode, bool flush) { __builtin_ia32_ldmxcsr(mode | flush * 0x8040); }
#else
inline unsigned long get_mode() { return __builtin_aarch64_get_fpcr(); }
inline void set_mode(unsigned long mode, bool flush) { __builtin_aarch64_set_fpcr(mode | flush << 24); }
#endif

#define LAUNCHER(name, flush) \
    extern "C" int takes(const long* sizes) { return sizes_match(name, sizes); } \
    extern "C" void launch(const Dim* shape, char** values) \
    { \
        gridDim = shape[0], blockDim = shape[1]; \
        const unsigned long mode = get_mode(); \
        set_mode(mode, flush); \
        launch_all(name, values); \
        set_mode(mode, false); \
    }
