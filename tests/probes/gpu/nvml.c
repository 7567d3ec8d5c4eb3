/* A stand-in for NVML that tests steer through variables, so that it is compiled only once.
   GPUS is a list of "name|major|minor|state;". NVML_INIT is an error code, "hang" or "crash". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { char name[96], state[32]; int major, minor; } gpu;
typedef struct { unsigned long long total, free, used; } memory;
typedef struct { unsigned char cluster[16]; int status; unsigned clique; unsigned char state; } fabric;
typedef struct { unsigned version; unsigned char cluster[16]; int status; unsigned clique; unsigned char state; unsigned health; } fabric_v2;
static gpu gpus[8];
static unsigned count;

static int is(gpu *one, const char *state) { return !strcmp(one->state, state); }
static int number(gpu *one, const char *format) { int n = 0; sscanf(one->state, format, &n); return n; }

int nvmlInit_v2(void) {
    char *rest = strdup(getenv("GPUS")), *text, *init = getenv("NVML_INIT");
    for (count = 0; (text = strsep(&rest, ";")) && *text; count++)
        sscanf(text, "%95[^|]|%d|%d|%31s", gpus[count].name, &gpus[count].major, &gpus[count].minor, gpus[count].state);
    if (!strcmp(init, "hang")) sleep(99);
    if (!strcmp(init, "crash")) abort();
    return atoi(init);
}
int nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }
const char *nvmlErrorString(int code) { return "Unknown Error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { snprintf(out, size, "%s", getenv("DRIVER")); return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { *out = atoi(getenv("CUDA_LEVEL")); return 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = count; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, gpu **out) { *out = &gpus[i]; return number(*out, "handle=%d"); }
int nvmlDeviceGetName(gpu *one, char *out, unsigned size) { snprintf(out, size, "%s", one->name); return 0; }
int nvmlDeviceGetUUID(gpu *one, char *out, unsigned size) { snprintf(out, size, "GPU-%d", (int)(one - gpus)); return 0; }
int nvmlDeviceGetCudaComputeCapability(gpu *one, int *major, int *minor) { *major = one->major; *minor = one->minor; return 0; }
int nvmlDeviceGetMemoryInfo(gpu *one, memory *out) { out->total = 16ULL << 30; out->used = (long long)number(one, "used=%d") << 30; return number(one, "query=%d"); }
int nvmlDeviceGetNumGpuCores(gpu *one, unsigned *out) { return (*out = number(one, "cores=%d")) ? 0 : 3; }
int nvmlDeviceGetMaxClockInfo(gpu *one, int clock, unsigned *out) { *out = 1500; return 0; }
int nvmlDeviceGetMigMode(gpu *one, unsigned *now, unsigned *next) { *now = *next = 1; return strncmp(one->state, "mig", 3) ? 3 : 0; }
int nvmlDeviceGetMaxMigDeviceCount(gpu *one, unsigned *out) { *out = 7; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(gpu *one, unsigned i, gpu **out) { return is(one, "mig-used") && i == 3 ? 0 : 6; }
int nvmlDeviceGetGpuFabricInfo(gpu *one, fabric *out) { out->state = number(one, "old-fabric=%d"); return 0; }
int nvmlDeviceGetGpuFabricInfoV(gpu *one, fabric_v2 *out) {
    if (out->version != (sizeof(fabric_v2) | 2 << 24) || number(one, "old-fabric=%d")) return 25;
    out->state = is(one, "fabric-failed") ? 3 : number(one, "fabric=%d");
    out->status = is(one, "fabric-failed") ? 999 : 0;
    return 0;
}
