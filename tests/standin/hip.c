/* The few HIP calls that the backend makes. Each GPU is busy until a time that launches push back. */
#include <stdlib.h>
#include <time.h>

static int devices, current, fault;
static long long busy_until_ns[64];
static void (*on_fill)(int device, size_t bytes);
int standin_allocations;

void standin_setup(int count, void (*fill)(int, size_t)) { devices = count, on_fill = fill; }
void standin_busy(int device, long long until_ns) { busy_until_ns[device] = until_ns; }
void standin_fault(int status) { fault = status; }

int hipGetDeviceCount(int *count) { return (*count = devices) ? 0 : 100; }
int hipGetDevice(int *device) { return *device = current, 0; }
int hipSetDevice(int device) { return device < devices ? (current = device, 0) : 101; }
int hipMalloc(void **pointer, size_t bytes) { return *pointer = malloc(1), standin_allocations++, 0; }
int hipFree(void *pointer) { return free(pointer), standin_allocations--, 0; }
int hipMemset(void *pointer, int value, size_t bytes) { return on_fill(current, bytes), 0; }
const char *hipGetErrorString(int status) { return status == 700 ? "an illegal memory access" : "unknown error"; }

int hipDeviceSynchronize(void) {
  struct timespec until = {busy_until_ns[current] / 1000000000, busy_until_ns[current] % 1000000000};
  clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &until, NULL);
  return fault;
}
