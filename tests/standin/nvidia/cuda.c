/* The CUDA driver of a machine with three GPUs. It counts what is done to each. */
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static int started, active[3], stack[8], depth;
int standin_synchronised[3], standin_allocations, standin_fault;
size_t standin_filled[3];
void (*standin_on_synchronise)(void); /* Set by CUPTI. */

#define CURRENT (stack[depth] - 1)
#define CONTEXT(device) ((CUcontext)(intptr_t)((device) + 1))

void standin_use(int device) { started = active[device] = 1, stack[depth] = device + 1; }

CUresult cuDeviceGetCount(int *count) { return *count = 3, started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) { return strcpy(name, "NVIDIA H100"), CUDA_SUCCESS; }
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) { return memset(uuid, 0xa0 + device, 16), CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxGetState(CUdevice d, unsigned *flags, int *on) { return *on = active[d], CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *c, CUdevice d) { return active[d]++, *c = CONTEXT(d), CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return active[device]--, CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = CONTEXT(CURRENT), CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = CURRENT, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { return stack[++depth] = (intptr_t)context, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *context) { return depth--, CUDA_SUCCESS; }
CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) { return *pointer = ++standin_allocations, CUDA_SUCCESS; }
CUresult cuMemFree(CUdeviceptr pointer) { return standin_allocations--, CUDA_SUCCESS; }
CUresult cuMemsetD8(CUdeviceptr p, unsigned char v, size_t size) { return standin_filled[CURRENT] = size, CUDA_SUCCESS; }

CUresult cuCtxSynchronize(void) {
  if (standin_on_synchronise) standin_on_synchronise();
  return standin_synchronised[CURRENT]++, standin_fault;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice d) { return sprintf(id, "0000:%XB:00.0", d), CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name) {
  return *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL, CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = 132, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return *value = 50 << 20, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = 9, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = 0, CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}
