/* A stand-in for the driver's library. STANDIN_FIRST_GPU shifts the UUIDs, as when a scheduler hides GPUs. */
#include <stdlib.h>
#include <string.h>

static int number(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
static int fault(const char *name) { return getenv("STANDIN_FAULT") && !strcmp(getenv("STANDIN_FAULT"), name); }

int cuInit(unsigned flags) { return fault("stub-driver") ? 34 : number("STANDIN_GPUS", 8) ? 0 : 100; }
int cuDriverGetVersion(int *version) { *version = fault("old-driver") ? 11040 : 12080; return 0; }
int cuDeviceGetCount(int *count) { *count = number("STANDIN_GPUS", 8); return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }

int cuDeviceGetUuid_v2(char *uuid, int device)
{
    memset(uuid, 0, 16);
    uuid[15] = device + number("STANDIN_FIRST_GPU", 0);
    return 0;
}

/* GPUs 0 to 3 reach each other, and so do 4 to 7. */
int cuDeviceCanAccessPeer(int *can, int device, int peer) { *can = device != peer && device / 4 == peer / 4; return 0; }

/* The management library's part. Only the pairs 0-1, 2-3 and so on have NVLink. */
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, long *handle) { *handle = strtol(uuid + 38, 0, 16); return 0; }
int nvmlDeviceGetP2PStatus(long a, long b, int kind, int *status) { *status = a / 2 == b / 2 ? 0 : 5; return 0; }
