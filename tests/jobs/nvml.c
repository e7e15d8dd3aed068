/* A stand-in for libnvidia-ml.so.1. NVML_GPUS has a letter for each GPU:
 *
 *   b  busy, and runs the process NVML_PID      o  busy with another's process
 *   i  idle, and runs that process              n  may not be opened
 *   s  like b, without power and temperature    x  lost
 *   u  like b, with an unknown error for load   r  needs a reset
 *   m  split by MIG. Slots 0 and 1 share a GPU instance and run the process, and 3 is another's
 *
 * With NVML_IS_OLD set it lacks the newer calls, and with NVML_HANGS it never answers. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SUCCESS = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7,
    FUNCTION_NOT_FOUND = 13, GPU_IS_LOST = 15, RESET_REQUIRED = 16, UNKNOWN = 999
};
typedef unsigned long long bytes;
typedef struct { unsigned version; bytes total, reserved, free, used; } memory_v2;
typedef struct { unsigned version; int sensor, degrees; } temperature_v1;
#define GIB (1ull << 30)

/* A handle is its GPU's index plus 1. An instance's adds 256 times its slot plus 1. */
static char kind(long handle) { return getenv("NVML_GPUS")[handle % 256 - 1]; }
static int slot(long handle) { return handle / 256 - 1; }
static int is_mig_parent(long handle) { return kind(handle) == 'm' && slot(handle) < 0; }
static int health(long handle) {
    if (kind(handle) == 'x') return GPU_IS_LOST;
    return kind(handle) == 'r' ? RESET_REQUIRED : SUCCESS;
}

int nvmlInitWithFlags(unsigned flags) {
    while (getenv("NVML_HANGS")) sleep(1);
    return SUCCESS;
}
int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = strlen(getenv("NVML_GPUS"));
    return SUCCESS;
}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) {
    *handle = index + 1;
    return kind(*handle) == 'n' ? NO_PERMISSION : SUCCESS;
}
int nvmlDeviceGetMigMode(long handle, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return kind(handle) == 'm' ? SUCCESS : NOT_SUPPORTED;
}
int nvmlDeviceGetMaxMigDeviceCount(long handle, unsigned *count) {
    *count = 7;
    return SUCCESS;
}
int nvmlDeviceGetMigDeviceHandleByIndex(long handle, unsigned index, long *instance) {
    *instance = handle + 256 * (index + 1);
    return index == 2 || index > 3 ? NOT_FOUND : SUCCESS;
}
int nvmlDeviceGetGpuInstanceId(long handle, unsigned *id) {
    *id = slot(handle) / 2;
    return SUCCESS;
}
int nvmlDeviceGetComputeRunningProcesses_v3(long handle, unsigned *count, unsigned *first_pid) {
    if (health(handle)) return health(handle);
    if (is_mig_parent(handle)) return NO_PERMISSION;
    *count = 1;
    if (!first_pid) return INSUFFICIENT_SIZE;
    *first_pid = kind(handle) == 'o' || slot(handle) == 3 ? 0 : atoi(getenv("NVML_PID"));
    return SUCCESS;
}
int nvmlDeviceGetUtilizationRates(long handle, unsigned rates[2]) {
    if (kind(handle) == 'm') return NOT_SUPPORTED;
    rates[0] = kind(handle) == 'i' ? 0 : 97;
    return kind(handle) == 'u' ? UNKNOWN : health(handle);
}
int nvmlDeviceGetMemoryInfo(long handle, bytes sizes[3]) {
    sizes[0] = 80 * GIB, sizes[1] = 19 * GIB, sizes[2] = 61 * GIB;
    return is_mig_parent(handle) ? NO_PERMISSION : health(handle);
}
int nvmlDeviceGetMemoryInfo_v2(long handle, memory_v2 *sizes) {
    if (getenv("NVML_IS_OLD")) return FUNCTION_NOT_FOUND;
    sizes->total = (slot(handle) < 0 ? 80 : 20) * GIB;
    sizes->used = (slot(handle) < 0 ? 60 : 5) * GIB;
    return is_mig_parent(handle) ? NO_PERMISSION : health(handle);
}
int nvmlDeviceGetPowerUsage(long handle, unsigned *milliwatts) {
    *milliwatts = 412000;
    return kind(handle) == 's' ? NOT_SUPPORTED : health(handle);
}
int nvmlDeviceGetTemperature(long handle, int sensor, unsigned *degrees) {
    *degrees = 63;
    return kind(handle) == 's' ? NOT_SUPPORTED : health(handle);
}
int nvmlDeviceGetTemperatureV(long handle, temperature_v1 *temperature) {
    if (getenv("NVML_IS_OLD")) return FUNCTION_NOT_FOUND;
    temperature->degrees = 63;
    return kind(handle) == 's' ? NOT_SUPPORTED : health(handle);
}
