/* Runs nests on a GPU, and keeps their arrays there until the program's own code wants them.

   The program's memory changes only once all results have arrived. Until then a journal lists the
   nests that have run, and what they read cannot change without a write-back. So after any failure
   of the driver, which may report a kernel's fault many calls later, threads run them again. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_BUFFERS = 128, LONGEST_JOURNAL = 4096, ALIGNMENT = 256 };
/* Rough times: to start the driver, to allocate a buffer, and to move a byte. */
static const double START_TIME = 1e9, BUFFER_TIME = 3e5, BYTE_TIME = 0.5;

bool cgra_is_watching;

static struct {
#define POINTER(name, ...) int (*name)(__VA_ARGS__);
  CGRA_DRIVER(POINTER)
} driver;
static void *module;
static char failure[160]; /* why the GPU is not used any more */
static jmp_buf on_failure;

/* `before` is what a range that is not exact held: only bytes that differ from it go back. */
static struct buffer {
  int64_t low, high, dirty_low, dirty_high;
  cgra_device_address address;
  char *before, *arrived;
} buffers[MOST_BUFFERS];
static int buffer_count;
static cgra_device_address workspace;
static int64_t workspace_bytes, bytes_sent, bytes_received, launches;

static struct entry { struct cgra_nest *nest; int64_t workspace_bytes; void *words; } journal[LONGEST_JOURNAL];
static int journal_length;
/* What the GPU would have saved: on the nests since the program last took its data, and in all. */
static double streak, missed;

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

static _Noreturn void fail(const char *what, const char *why) {
  snprintf(failure, sizeof failure, "%s: %s", what, why);
  longjmp(on_failure, 1);
}

static void check(int error, const char *call) {
  const char *name = NULL;
  if (error) driver.cuGetErrorName(error, &name), fail(call, name ? name : "an unknown error");
}
#define CALL(name, ...) check(driver.name(__VA_ARGS__), #name)

/* A child process cannot use its parent's context. The fork itself has taken all data back. */
static void forget_gpu(void) { strcpy(failure, "the process was forked"); }

static void start(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW), *context;
  if (!library) fail("there is no CUDA driver", dlerror());
#define FIND(name, ...) \
  if (!(driver.name = dlsym(library, #name))) fail("the CUDA driver is too old", "it lacks " #name);
  CGRA_DRIVER(FIND)
  int device;
  pthread_atfork(NULL, NULL, forget_gpu);
  CALL(cuInit, 0);
  CALL(cuDeviceGet, &device, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, device);
  CALL(cuCtxSetCurrent, context);
  CALL(cuModuleLoadData, &module, cgra_ptx);
}

/* Asked for by name, the GPU starts before any clock of the program's does. */
__attribute__((constructor(102))) static void start_early(void) {
  int programs_errno = errno;
  if (cgra_choice == CGRA_GPU && *cgra_ptx && !setjmp(on_failure)) start();
  errno = programs_errno;
}

__attribute__((destructor(101))) static void print_traffic(void) {
  if (launches)
    cgra_trace("cgra: the GPU ran %lld kernels; %lld bytes went to it, and %lld came back\n",
               (long long)launches, (long long)bytes_sent, (long long)bytes_received);
}

static int64_t shift_of(const struct buffer *buffer) {
  return buffer->address + buffer->low % ALIGNMENT - buffer->low;
}

static void drop(struct buffer *buffer) {
  if (buffer->address) driver.cuMemFree_v2(buffer->address); /* a failure shows in the next call */
  free(buffer->before), free(buffer->arrived);
  *buffer = buffers[--buffer_count];
}

static void drop_all(void) {
  while (buffer_count) drop(buffers);
}

static void clear_journal(void) {
  while (journal_length) free(journal[--journal_length].words);
}

static void recover(void) {
  drop_all();
  for (struct entry *entry = journal; entry < journal + journal_length; entry++) {
    if (!cgra_run_on_threads(entry->nest, (int64_t)entry->words, entry->workspace_bytes)) {
      dprintf(2, "cgra: %s, and there is no memory to run %s again\n", failure, entry->nest->location);
      _exit(1);
    }
    cgra_count(entry->nest, "again on threads", failure);
  }
  clear_journal();
  streak = 0;
}

static void *allocate(int64_t bytes) {
  void *block = malloc(bytes);
  if (!block) fail("malloc", strerror(ENOMEM));
  return block;
}

static void write_back(void) {
  if (journal_length) CALL(cuCtxSynchronize); /* freeing a buffer need not wait for its kernels */
  for (struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
    int64_t bytes = buffer->dirty_high - buffer->dirty_low;
    if (!bytes) continue;
    buffer->arrived = allocate(bytes);
    CALL(cuMemcpyDtoH_v2, buffer->arrived, buffer->dirty_low + shift_of(buffer), bytes);
    bytes_received += bytes;
  }
  for (struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
    int64_t bytes = buffer->dirty_high - buffer->dirty_low;
    char *to = (char *)buffer->dirty_low, *arrived = buffer->arrived;
    if (bytes && !buffer->before) memcpy(to, arrived, bytes);
    for (int64_t n = 0, at = buffer->dirty_low - buffer->low; buffer->before && n < bytes; n++)
      if (buffer->before[at + n] != arrived[n]) to[n] = buffer->before[at + n] = arrived[n];
    free(arrived);
    buffer->arrived = NULL, buffer->dirty_low = buffer->dirty_high = 0;
  }
  clear_journal();
}

static bool meets(int64_t low, int64_t high, int64_t other_low, int64_t other_high) {
  return most(low, other_low) < least(high, other_high);
}

static struct buffer *holder(const struct cgra_array *array) {
  for (struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++)
    if (buffer->low <= array->low && array->high <= buffer->high) return buffer;
  return NULL;
}

static const char *allocate_on_gpu(cgra_device_address *address, int64_t bytes) {
  int error = driver.cuMemAlloc_v2(address, bytes);
  if (error) *address = 0;
  if (error != CGRA_OUT_OF_MEMORY) check(error, "cuMemAlloc_v2");
  return error ? "its arrays do not fit the GPU's memory" : NULL;
}

/* Ranges that overlap become one buffer, so that no byte has two copies. */
static const char *send(struct cgra_array range, const struct cgra_array *arrays, int count) {
  for (int64_t size = 0; size != range.high - range.low;) {
    size = range.high - range.low;
    for (const struct cgra_array *other = arrays; other < arrays + count; other++)
      if (meets(range.low, range.high, other->low, other->high)) {
        range.low = least(range.low, other->low), range.high = most(range.high, other->high);
        range.is_exact &= other->is_exact;
      }
    for (int n = buffer_count - 1; n >= 0; n--)
      if (meets(range.low, range.high, buffers[n].low, buffers[n].high)) {
        range.low = least(range.low, buffers[n].low), range.high = most(range.high, buffers[n].high);
        range.is_exact &= !buffers[n].before;
        write_back();
        drop(&buffers[n]);
      }
  }
  int64_t bytes = range.high - range.low;
  struct buffer *buffer = &buffers[buffer_count++];
  *buffer = (struct buffer){range.low, range.high};
  const char *why_not = allocate_on_gpu(&buffer->address, range.low % ALIGNMENT + bytes);
  if (!why_not && !range.is_exact) buffer->before = malloc(bytes);
  /* The kernel copies it, and reports a bad address where this process would die of it. */
  for (int64_t done = 0, got; !why_not && !range.is_exact && done < bytes; done += got) {
    struct iovec to = {buffer->before + done, bytes - done}, from = {(char *)range.low + done, bytes - done};
    got = buffer->before ? process_vm_readv(getpid(), &to, 1, &from, 1, 0) : 0;
    if (got <= 0) why_not = "not all the memory that it may reach can be read";
  }
  if (why_not) return drop(buffer), why_not;
  const char *source = buffer->before ? buffer->before : (char *)range.low;
  CALL(cuMemcpyHtoD_v2, range.low + shift_of(buffer), source, bytes);
  bytes_sent += bytes;
  return NULL;
}

static const char *prepare(const struct cgra_request *request) {
  struct cgra_array *arrays = (struct cgra_array *)request->arrays;
  const char *why_not = NULL;
  if (request->gpu_workspace > workspace_bytes) {
    CALL(cuCtxSynchronize);
    if (workspace) CALL(cuMemFree_v2, workspace);
    why_not = allocate_on_gpu(&workspace, request->gpu_workspace);
    workspace_bytes = why_not ? 0 : request->gpu_workspace;
  }
  for (int n = 0; n < request->array_count && !why_not; n++)
    if (arrays[n].low < arrays[n].high && !holder(&arrays[n]))
      why_not = send(arrays[n], arrays, request->array_count);
  return why_not;
}

/* Moving data, and starting the driver, pay once they cost less than what they would have saved. */
static bool pays(const struct cgra_request *request) {
  const struct cgra_array *arrays = (struct cgra_array *)request->arrays;
  double gain = (double)request->threads_time - request->gpu_time, moving = 0;
  for (int n = 0; n < buffer_count; n++) gain += BYTE_TIME * (buffers[n].high - buffers[n].low);
  for (int n = 0; n < request->array_count; n++)
    if (arrays[n].low < arrays[n].high && !holder(&arrays[n]))
      moving += BUFFER_TIME + BYTE_TIME * (1 + arrays[n].is_written) * ((double)arrays[n].high - arrays[n].low);
  if (gain <= 0 || (streak += gain) <= moving) return false;
  return module || (missed += streak - moving < gain ? streak - moving : gain) > START_TIME;
}

static const char *run_on_gpu(struct cgra_nest *nest, const struct cgra_request *request) {
  struct cgra_array *arrays = (struct cgra_array *)request->arrays;
  for (int n = 0; n < request->array_count; n++)
    if (arrays[n].low < arrays[n].high && (arrays[n].low <= 0 || arrays[n].high >> 47))
      return "it is not known where one of its arrays ends";
  if (cgra_choice != CGRA_GPU && !pays(request)) return "the GPU would be no faster";
  if (!module) start();
  if (journal_length == LONGEST_JOURNAL) write_back();
  if (buffer_count + request->array_count > MOST_BUFFERS) write_back(), drop_all();
  const char *why_not = prepare(request);
  if (why_not && buffer_count) write_back(), drop_all(), why_not = prepare(request);
  if (why_not) return why_not;

  bool writes = false;
  for (struct cgra_array *array = arrays; array < arrays + request->array_count; array++) {
    struct buffer *buffer = array->low < array->high ? holder(array) : NULL;
    array->shift = buffer ? shift_of(buffer) : 0;
    if (!buffer || !array->is_written) continue;
    buffer->dirty_low = buffer->dirty_high ? least(buffer->dirty_low, array->low) : array->low;
    buffer->dirty_high = most(buffer->dirty_high, array->high);
    writes = true;
  }
  nest->on_gpu(request->words, workspace, request->arrays);
  if (writes) {
    int64_t bytes = 8 * request->word_count;
    void *words = memcpy(allocate(bytes + 1), (void *)request->words, bytes);
    journal[journal_length++] = (struct entry){nest, request->threads_workspace, words};
  }
  streak = 0;
  return NULL;
}

static void watch(void) { cgra_is_watching = buffer_count || streak > 0; }

/* Null if the nest has run, or else why not. */
const char *cgra_try_gpu(struct cgra_nest *nest, const struct cgra_request *request) {
  if (cgra_choice == CGRA_THREADS) return "CGRA_DEVICE says so";
  if (!nest->on_gpu) return "it has no kernel";
  if (*failure) return failure;
  if (!request->fits_gpu) return "a check for its kernels fails";
  if (setjmp(on_failure)) return recover(), watch(), failure;
  const char *why_not = run_on_gpu(nest, request);
  return watch(), why_not;
}

void cgra_launch(struct cgra_kernel *kernel, int64_t blocks, int64_t words, int word_count) {
  void *parameters[word_count + 1];
  for (int n = 0; n < word_count; n++) parameters[n] = (int64_t *)words + n;
  if (!kernel->function) CALL(cuModuleGetFunction, &kernel->function, module, kernel->name);
  CALL(cuLaunchKernel, kernel->function, blocks, 1, 1, kernel->threads, 1, 1, 0, NULL, parameters, NULL);
  launches++;
}

/* A copy that lasts until the next. The default stream makes it wait for the kernels before it. */
int64_t cgra_fetch(int64_t address, int64_t bytes) {
  static void *copy;
  free(copy), copy = NULL;
  copy = allocate(bytes);
  CALL(cuMemcpyDtoH_v2, copy, address, bytes);
  return (int64_t)copy;
}

/* Makes the program's memory current in a range. If it writes there, the GPU's copy goes. */
static void take(int64_t low, int64_t high, bool writes) {
  int programs_errno = errno;
  if (setjmp(on_failure)) recover();
  for (int n = buffer_count - 1; n >= 0; n--) {
    struct buffer *buffer = &buffers[n];
    if (writes && meets(low, high, buffer->low, buffer->high)) write_back(), drop(buffer);
    else if (meets(low, high, buffer->dirty_low, buffer->dirty_high)) write_back();
  }
  watch();
  errno = programs_errno;
}

void cgra_touch(int64_t address, int64_t bytes, bool writes) {
  if (buffer_count) take(address, address + bytes, writes);
}

void cgra_hand_back(void) { take(0, INT64_MAX, true); }

void cgra_release(bool writes) {
  if (writes) streak = 0;
  take(0, INT64_MAX, writes);
}
