/* A stand-in for libcuda, steered by the variables of nvml.c. CUDA_INIT is an error code or "hang".
   STATUS and LEVEL, where they are defined, take the place of CUDA_INIT and CUDA_LEVEL. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef STATUS
#define STATUS atoi(getenv("CUDA_INIT"))
#endif
#ifndef LEVEL
#define LEVEL atoi(getenv("CUDA_LEVEL"))
#endif

int cuInit(unsigned flags) { return strcmp(getenv("CUDA_INIT"), "hang") ? STATUS : sleep(99); }
int cuDriverGetVersion(int *out) { *out = LEVEL; return 0; }
int cuDeviceGetCount(int *out) { *out = 1; return 0; }
