/* NVML on a machine with three GPUs. It notes which of them were attached to. */
#include <nvml.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int standin_touched[3];

#define INDEX(device) ((int)(intptr_t)*(void **)&(device) - 1)
#define OK(...) { return __VA_ARGS__, NVML_SUCCESS; }

static void uuid_of(int index, char *text) {
  char *end = stpcpy(text, "GPU-");
  for (int byte = 0; byte < 16; byte++) end += sprintf(end, strchr("\4\6\10\12", byte) && byte ? "-a%d" : "a%d", index);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device) {
  if (index >= 3) return NVML_ERROR_INVALID_ARGUMENT;
  return standin_touched[index] = 1, *(intptr_t *)device = index + 1, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
  char text[96];
  for (int index = 0; index < 3; index++)
    if (uuid_of(index, text), !strcmp(text, uuid)) return nvmlDeviceGetHandleByIndex(index, device);
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *all) {
  memset(all, 0xee, 2 * sizeof *all);
  return all[0].pid = getpid(), all[1].pid = 4999999, *count = 2, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz)
  OK(*mhz = type == NVML_CLOCK_SM ? 1980 : type == NVML_CLOCK_MEM ? 2619 : 1)
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius)
  { return *celsius = 55, INDEX(device) || sensor != NVML_TEMPERATURE_GPU ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetPciInfo(nvmlDevice_t device, nvmlPciInfo_t *pci)
  OK(memset(pci, 0, sizeof *pci), sprintf(pci->busIdLegacy, "0000:%XB:00.0", INDEX(device)))
nvmlReturn_t nvmlInit(void) OK(0)
nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) OK(strcpy(version, "580.65"))
nvmlReturn_t nvmlDeviceGetCount(unsigned *count) OK(*count = 3)
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) OK(strcpy(name, "NVIDIA H100"))
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) OK(uuid_of(INDEX(device), uuid))
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) OK(*major = 9, *minor = 0)
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) OK(*milliwatts = 412500)
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *u) OK(u->gpu = 88, u->memory = 7)
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *m) OK(m->total = 9, m->free = 5, m->used = 4)
