/* NVML on a machine with three GPUs. It notes which of them were attached to.
 *
 * With STANDIN_MIG set, the last GPU is split into two MIG devices, in its slots 1 and 3. As in the real library, their
 * handles answer only for what a slice has of its own: a name, a UUID, memory and processes.
 */
#include <nvml.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int standin_touched[3];

enum { SPLIT = 2, FIRST_SLICE = 3, HANDLES = 5 };

#define INDEX(device) ((int)(intptr_t)*(void **)&(device) - 1)
#define IS_SLICE (INDEX(device) >= FIRST_SLICE)
#define OK(...) { return __VA_ARGS__, NVML_SUCCESS; }
#define CARD_ONLY(...) { return IS_SLICE ? NVML_ERROR_INVALID_ARGUMENT : (__VA_ARGS__, NVML_SUCCESS); }

static nvmlReturn_t handle(int index, nvmlDevice_t *device)
  OK(standin_touched[index < FIRST_SLICE ? index : SPLIT] = 1, *(intptr_t *)device = index + 1)

static void uuid_of(int index, char *text) {
  char *end = stpcpy(text, index < FIRST_SLICE ? "GPU-" : "MIG-");
  for (int byte = 0; byte < 16; byte++) end += sprintf(end, strchr("\4\6\10\12", byte) && byte ? "-a%d" : "a%d", index);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device) {
  return index < 3 ? handle(index, device) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char *address, nvmlDevice_t *device) {
  return nvmlDeviceGetHandleByIndex(address[5] - '0', device);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
  char text[96];
  for (int index = 0; index < (getenv("STANDIN_MIG") ? HANDLES : 3); index++)
    if (uuid_of(index, text), !strcmp(text, uuid)) return handle(index, device);
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot, nvmlDevice_t *slice) {
  if (INDEX(device) != SPLIT || !getenv("STANDIN_MIG") || (slot != 1 && slot != 3)) return NVML_ERROR_NOT_FOUND;
  return handle(FIRST_SLICE + slot / 2, slice);
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t device, nvmlDevice_t *card) {
  return IS_SLICE ? handle(SPLIT, card) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *all) {
  if (*count < 2) return *count = 2, NVML_ERROR_INSUFFICIENT_SIZE;
  memset(all, 0xee, 2 * sizeof *all);
  return all[0].pid = getpid(), all[1].pid = 4999999, *count = 2, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz)
  CARD_ONLY(*mhz = type == NVML_CLOCK_SM ? 1980 : type == NVML_CLOCK_MEM ? 2619 : 1)
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius)
  { return *celsius = 55, INDEX(device) || sensor != NVML_TEMPERATURE_GPU ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetPciInfo(nvmlDevice_t device, nvmlPciInfo_t *pci)
  CARD_ONLY(pci->pciDeviceId = 0x233010de, sprintf(pci->busIdLegacy, "0000:%XB:00.0", INDEX(device)))
nvmlReturn_t nvmlInitWithFlags(unsigned flags) OK(0)
nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) OK(strcpy(version, "580.65"))
nvmlReturn_t nvmlDeviceGetCount(unsigned *count) OK(*count = 3)
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) CARD_ONLY(*count = 7)
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size)
  OK(strcpy(name, IS_SLICE ? "NVIDIA H100 MIG 3g.40gb" : "NVIDIA H100"))
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) OK(uuid_of(INDEX(device), uuid))
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor)
  CARD_ONLY(*major = 9, *minor = 0)
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) CARD_ONLY(*milliwatts = 412500)
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *u) CARD_ONLY(u->gpu = 88, u->memory = 7)
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *m) OK(m->total = 9, m->free = 5, m->used = 4)
