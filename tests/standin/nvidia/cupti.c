/* CUPTI's activity API. The standin_ functions are the program and its GPU, and write records of the newest layout.
 *
 * As in the real library: the buffer callbacks run under CUPTI's lock, full buffers come back on a thread of its own,
 * and GPU times are only approximately on the host's clock.
 */
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define RUNTIME(name) CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_##name
#define DRIVER(name) CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_##name
#define LOCKED(...) (pthread_mutex_lock(&lock), __VA_ARGS__, pthread_mutex_unlock(&lock))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static int enabled[CUPTI_ACTIVITY_KIND_COUNT], enabled_calls[CUPTI_ACTIVITY_KIND_COUNT][CUPTI_DRIVER_TRACE_CBID_SIZE];
static uint8_t *buffer;
static size_t capacity, used, dropped;
static uint32_t correlation;
static int capturing;
int standin_clock_rate = 1, standin_skew_ns, standin_taken, standin_call_records;
/* CUPTI before CUDA 12.5 traces either every API call or none. */
int standin_all_calls_or_none;

static uint64_t now(void) {
  struct timespec t;
  clock_gettime(CLOCK_REALTIME, &t);
  return standin_clock_rate * (t.tv_sec * 1000000000ull + t.tv_nsec);
}

static size_t size_of(CUpti_ActivityKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return sizeof(NewestKernel);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return sizeof(NewestMemcpy);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return sizeof(NewestMemcpyPtoP);
    case CUPTI_ACTIVITY_KIND_MEMSET: return sizeof(NewestMemset);
    default: return sizeof(CUpti_ActivityAPI);
  }
}

static void *deliver(void *unused) { return complete(NULL, 0, buffer, capacity, used), NULL; }

static void hand_over(void) {
  pthread_t worker;
  if (buffer) pthread_create(&worker, NULL, deliver, NULL), pthread_join(worker, NULL);
  buffer = NULL, used = 0;
}

/* Fields that are not set hold 0xee, so that reading the wrong one shows. */
static void *add(CUpti_ActivityKind kind, int wanted) {
  static uint64_t discarded[128];
  size_t most, size = size_of(kind);
  if (!wanted) return discarded;
  if (used + size > capacity) hand_over();
  if (!buffer) request(&buffer, &capacity, &most);
  if (!buffer) return dropped++, discarded;
  CUpti_Activity *record = memset(buffer + used, 0xee, size);
  return used += size, record->kind = kind, record;
}

static CUpti_ActivityAPI *call(CUpti_ActivityKind kind, int id) {
  int wanted = enabled[kind] || enabled_calls[kind][id];
  CUpti_ActivityAPI *record = add(kind, wanted);
  standin_call_records += wanted;
  record->cbid = id, record->threadId = 77, record->returnValue = 0, record->correlationId = ++correlation;
  return record->start = record->end = now(), record;
}

#define WORK(type, r, kind) \
  type *r = add(kind, enabled[kind] && !capturing); \
  r->start = now() + standin_skew_ns, r->end = r->start + ns, r->deviceId = device, r->correlationId = correlation

/* A negative time stands for a kernel whose timestamps were lost. */
static NewestKernel *kernel(const char *name, int ns, int device, int stream) {
  static char *kept;
  if (!kept || strcmp(kept, name)) kept = strdup(name);
  WORK(NewestKernel, k, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  k->name = kept, k->streamId = stream, k->registersPerThread = 40;
  k->gridX = 8, k->gridY = 4, k->gridZ = 2, k->blockX = 128, k->blockY = 2, k->blockZ = 1;
  k->staticSharedMemory = 1024, k->dynamicSharedMemory = 512, k->localMemoryPerThread = 16;
  if (ns < 0) k->start = k->end = 0;
  return k;
}

static void copies(int ns, int device) {
  WORK(NewestMemcpy, up, CUPTI_ACTIVITY_KIND_MEMCPY);
  up->bytes = 1000, up->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
  WORK(NewestMemcpy, down, CUPTI_ACTIVITY_KIND_MEMCPY);
  down->bytes = 2000, down->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  WORK(NewestMemcpyPtoP, peer, CUPTI_ACTIVITY_KIND_MEMCPY2);
  peer->bytes = 3000, peer->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
  WORK(NewestMemset, fill, CUPTI_ACTIVITY_KIND_MEMSET);
  fill->bytes = 4000;
}

/* Like PyTorch, which asks for the current device around each launch. */
void standin_launch(const char *name, int ns, int device, int stream) {
  LOCKED(call(RUNTIME(cudaGetDevice_v3020)), call(RUNTIME(cudaLaunchKernel_v7000)), kernel(name, ns, device, stream));
}

/* cuBLAS launches through an entry point that has no API record. */
void standin_library_launch(void) { LOCKED(++correlation, kernel("library", 5000, 1, 7)); }

/* A runtime call with a driver call inside it. The headers let them share an id, and let the kernel have either's. */
void standin_nested_launch(int shared_id, int outer_id) {
  pthread_mutex_lock(&lock);
  CUpti_ActivityAPI *outer = call(RUNTIME(cudaLaunchKernel_v7000));
  correlation -= shared_id;
  call(DRIVER(cuLaunchKernel));
  kernel("nested", 5000, 1, 7)->correlationId = outer_id ? outer->correlationId : correlation;
  outer->end = now();
  pthread_mutex_unlock(&lock);
}

/* Every kernel of a graph has the id of the one call. */
void standin_graph_launch(int kernels) {
  LOCKED(call(RUNTIME(cudaGraphLaunch_v10000)), ({ while (kernels--) kernel("node", 5000, 1, 7); }));
}

void standin_begin_capture(void) { LOCKED(call(RUNTIME(cudaStreamBeginCapture_v10000)), capturing = 1); }
void standin_end_capture(void) { LOCKED(call(RUNTIME(cudaStreamEndCapture_v10000)), capturing = 0); }
void standin_failed_launch(void) { LOCKED(call(RUNTIME(cudaLaunchKernel_v7000))->returnValue = 9); }
void standin_incomplete_record(void) { LOCKED(kernel("incomplete", 1, 1, 7)->kind = CUPTI_ACTIVITY_KIND_INVALID); }
void standin_copies(int ns, int device) { LOCKED(call(RUNTIME(cudaMemcpyAsync_v3020)), copies(ns, device)); }
void standin_drop(int records) { dropped += records; }

static void synchronised(void) { LOCKED(call(DRIVER(cuCtxSynchronize))); }

__attribute__((constructor)) static void attach(void) {
  *(void **)dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "standin_on_synchronise") = synchronised;
}

static void request_elsewhere(uint8_t **b, size_t *size, size_t *most) { *b = malloc(*size = 1 << 20); }
static void complete_elsewhere(CUcontext c, uint32_t s, uint8_t *b, size_t size, size_t valid) {}
void standin_other_profiler(void) { request = request_elsewhere, complete = complete_elsewhere; }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc r, CUpti_BuffersCallbackCompleteFunc c) {
  if (standin_taken) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  return request = r, complete = c, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t valid, CUpti_Activity **record) {
  uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : start;
  if (next >= start + valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  if (((CUpti_Activity *)next)->kind == CUPTI_ACTIVITY_KIND_INVALID) return CUPTI_ERROR_INVALID_KIND;
  return *record = (CUpti_Activity *)next, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  if (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) LOCKED(hand_over());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
  return *count = dropped, dropped = 0, CUPTI_SUCCESS;
}

#define NAME(api, call) \
  if (domain == CUPTI_CB_DOMAIN_##api##_API && id == CUPTI_##api##_TRACE_CBID_##call) return *name = #call, CUPTI_SUCCESS;

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
#include "names.h" /* One NAME for each call in the real headers. */
  return CUPTI_ERROR_INVALID_PARAMETER;
}

#define RESULT(code) if (result == code) return *text = #code, CUPTI_SUCCESS;

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
  RESULT(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) RESULT(CUPTI_ERROR_INVALID_KIND)
  return CUPTI_ERROR_INVALID_PARAMETER;
}

static CUptiResult enable_call(CUpti_ActivityKind kind, CUpti_CallbackId id, int on) {
  return standin_all_calls_or_none ? CUPTI_ERROR_NOT_SUPPORTED : (enabled_calls[kind][id] = on, CUPTI_SUCCESS);
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t on) {
  return enable_call(CUPTI_ACTIVITY_KIND_RUNTIME, id, on);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on) {
  return enable_call(CUPTI_ACTIVITY_KIND_DRIVER, id, on);
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return enabled[kind] = 1, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled[kind] = 0, CUPTI_SUCCESS; }
CUptiResult cuptiGetTimestamp(uint64_t *timestamp) { return *timestamp = now(), CUPTI_SUCCESS; }
CUptiResult cuptiGetVersion(uint32_t *version) { return *version = CUPTI_API_VERSION, CUPTI_SUCCESS; }
