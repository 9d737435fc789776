/* CUPTI's activity API. The standin_ functions are the GPU: each writes one record of the newest layout. */
#include <cupti.h>
#include <stdlib.h>
#include <time.h>

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static int enabled[CUPTI_ACTIVITY_KIND_COUNT];
static uint8_t *buffer;
static size_t capacity, used;
static uint32_t correlation;
size_t standin_dropped;
int standin_clock_rate = 1, standin_taken;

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

static void hand_over(void) {
  if (buffer) complete(NULL, 0, buffer, capacity, used);
  buffer = NULL, used = 0;
}

/* Fields that are not set hold 0xee, so that reading the wrong one shows. */
static void *add(CUpti_ActivityKind kind) {
  static uint64_t discarded[128];
  size_t most, size = size_of(kind);
  if (!enabled[kind]) return discarded;
  if (used + size > capacity) hand_over();
  if (!buffer) request(&buffer, &capacity, &most);
  CUpti_Activity *record = memset(buffer + used, 0xee, size);
  return used += size, record->kind = kind, record;
}

#define TIMES(r) r->start = now(), r->end = r->start + ns, r->deviceId = device, r->correlationId = correlation

void standin_launch(const char *name, int ns, int device, int stream) {
  static char *kept;
  if (!kept || strcmp(kept, name)) kept = strdup(name);
  CUpti_ActivityAPI *call = add(CUPTI_ACTIVITY_KIND_RUNTIME);
  call->cbid = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, call->threadId = 77;
  call->start = call->end = now(), call->correlationId = ++correlation;
  NewestKernel *k = add(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  TIMES(k), k->name = kept, k->streamId = stream, k->registersPerThread = 40;
  k->gridX = 8, k->gridY = 4, k->gridZ = 2, k->blockX = 128, k->blockY = 2, k->blockZ = 1;
  k->staticSharedMemory = 1024, k->dynamicSharedMemory = 512, k->localMemoryPerThread = 16;
  if (ns < 0) k->start = k->end = 0;
}

void standin_copies(int ns, int device) {
  NewestMemcpy *up = add(CUPTI_ACTIVITY_KIND_MEMCPY);
  TIMES(up), up->bytes = 1000, up->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
  NewestMemcpy *down = add(CUPTI_ACTIVITY_KIND_MEMCPY);
  TIMES(down), down->bytes = 2000, down->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  NewestMemcpyPtoP *peer = add(CUPTI_ACTIVITY_KIND_MEMCPY2);
  TIMES(peer), peer->bytes = 3000, peer->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
  NewestMemset *fill = add(CUPTI_ACTIVITY_KIND_MEMSET);
  TIMES(fill), fill->bytes = 4000;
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
  return *record = (CUpti_Activity *)next, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  if (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) hand_over();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
  return *dropped = standin_dropped, standin_dropped = 0, CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
  if (domain != CUPTI_CB_DOMAIN_RUNTIME_API || id != CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000)
    return CUPTI_ERROR_INVALID_PARAMETER;
  return *name = "cudaLaunchKernel_v7000", CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
  return *text = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED", CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return enabled[kind] = 1, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled[kind] = 0, CUPTI_SUCCESS; }
CUptiResult cuptiGetTimestamp(uint64_t *timestamp) { return *timestamp = now(), CUPTI_SUCCESS; }
CUptiResult cuptiGetVersion(uint32_t *version) { return *version = CUPTI_API_VERSION, CUPTI_SUCCESS; }
