/* A stand-in for libnvidia-ml.so.1 with four GPUs. GPU 1 is idle, 2 lacks two readings, and 3 is
 * lost. With NVML_HANGS set, it never answers. */
#include <stdlib.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, GPU_IS_LOST = 15 };
#define INDEX ((long)device - 1)

int nvmlInitWithFlags(unsigned flags) {
    while (getenv("NVML_HANGS")) sleep(1);
    return SUCCESS;
}
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 4; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
    *device = (void *)(long)(index + 1);
    return SUCCESS;
}
int nvmlDeviceGetUtilizationRates(void *device, unsigned rates[2]) {
    rates[0] = INDEX == 1 ? 0 : 97;
    return INDEX == 3 ? GPU_IS_LOST : SUCCESS;
}
int nvmlDeviceGetMemoryInfo(void *device, unsigned long long sizes[3]) {
    sizes[0] = 80ull << 30, sizes[1] = 20ull << 30, sizes[2] = 60ull << 30;
    return SUCCESS;
}
int nvmlDeviceGetPowerUsage(void *device, unsigned *milliwatts) {
    *milliwatts = 412000;
    return INDEX == 2 ? NOT_SUPPORTED : SUCCESS;
}
int nvmlDeviceGetTemperature(void *device, int sensor, unsigned *degrees) {
    *degrees = 63;
    return INDEX == 2 ? NOT_SUPPORTED : SUCCESS;
}
