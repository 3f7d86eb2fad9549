/* The CUDA driver's functions that a native executable calls, with the rules of NVIDIA's manual.

   The device's memory starts as junk, ends at a page that faults, and cannot be reached outside a
   kernel or a copy. A block's threads take turns from barrier to barrier, in changing order.

   MOCK_GPU_KERNELS  the library of kernels
   MOCK_GPU_FAIL     NAME:N makes the Nth call of NAME fail. With `kernel` for NAME, the Nth kernel
                     spoils the device's memory, and every later call fails. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, INVALID_CONTEXT = 201,
       INVALID_PTX = 218, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, UNKNOWN = 999 };
enum { PAGE = 4096, MOST_THREADS = 1024, STACK = 1 << 17, MOST_BLOCKS = 4096 };

static bool is_initialised, has_context, has_faulted;
static struct block { char *start; size_t bytes; char *pages; size_t mapped; } blocks[MOST_BLOCKS];
static int block_count;
static const char *ptx;

static bool is_due(const char *name) {
  static int calls;
  const char *wanted = getenv("MOCK_GPU_FAIL");
  size_t length = strlen(name);
  return wanted && !strncmp(wanted, name, length) && wanted[length] == ':' &&
         ++calls == atoi(wanted + length + 1);
}

#define ENTER(needs_context, error) \
  if (!is_initialised) return NOT_INITIALIZED; \
  if (needs_context && !has_context) return INVALID_CONTEXT; \
  if (has_faulted) return ILLEGAL_ADDRESS; \
  if (is_due(__func__)) return error

static void allow(int protection) {
  for (int n = 0; n < block_count; n++) mprotect(blocks[n].pages, blocks[n].mapped - PAGE, protection);
}

int cuInit(unsigned flags) {
  if (flags || is_due(__func__)) return INVALID_VALUE;
  return is_initialised = true, 0;
}

int cuGetErrorName(int error, const char **name) {
  *name = error == OUT_OF_MEMORY     ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
          : error == INVALID_VALUE   ? "CUDA_ERROR_INVALID_VALUE"
                                     : NULL;
  return *name ? 0 : INVALID_VALUE;
}

int cuDeviceGet(int *device, int ordinal) {
  ENTER(false, UNKNOWN);
  return *device = 7, ordinal ? INVALID_VALUE : 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  ENTER(false, OUT_OF_MEMORY);
  return *context = &has_context, device == 7 ? 0 : INVALID_VALUE;
}

int cuCtxSetCurrent(void *context) {
  ENTER(false, UNKNOWN);
  return (has_context = context == &has_context) ? 0 : INVALID_CONTEXT;
}

int cuCtxSynchronize(void) {
  ENTER(true, UNKNOWN);
  return 0;
}

int cuModuleLoadData(void **module, const void *image) {
  ENTER(true, INVALID_PTX);
  Dl_info self;
  dladdr(&ptx, &self), dlopen(self.dli_fname, RTLD_NOW | RTLD_GLOBAL); /* for the kernels */
  if (!(*module = dlopen(getenv("MOCK_GPU_KERNELS"), RTLD_NOW))) fputs(dlerror(), stderr), abort();
  return strstr(ptx = image, ".version") ? 0 : INVALID_PTX;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
  ENTER(true, NOT_FOUND);
  char entry[256], thread[256];
  snprintf(entry, sizeof entry, ".entry %s(", name), snprintf(thread, sizeof thread, "%s.thread", name);
  return strstr(ptx, entry) && (*function = dlsym(module, thread)) ? 0 : NOT_FOUND;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  ENTER(true, OUT_OF_MEMORY);
  if (!bytes) return INVALID_VALUE;
  size_t aligned = (bytes + 255) / 256 * 256, mapped = (aligned + PAGE - 1) / PAGE * PAGE + PAGE;
  if (bytes > 1ul << 32 || block_count == MOST_BLOCKS) return OUT_OF_MEMORY;
  char *pages = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(pages, 0xA5, mapped), mprotect(pages, mapped, PROT_NONE);
  blocks[block_count] = (struct block){pages + mapped - PAGE - aligned, bytes, pages, mapped};
  return *address = (uint64_t)blocks[block_count++].start, 0;
}

int cuMemFree_v2(uint64_t address) {
  ENTER(true, UNKNOWN);
  for (struct block *block = blocks; block < blocks + block_count; block++)
    if (block->start == (char *)address)
      return munmap(block->pages, block->mapped), *block = blocks[--block_count], 0;
  abort();
}

/* A copy that fails has done half its work. */
static int copy(char *to, const char *from, size_t bytes, const char *on_device, const char *name) {
  bool fails = is_due(name);
  for (struct block *block = blocks; block < blocks + block_count; block++)
    if (block->start <= on_device && on_device + bytes <= block->start + block->bytes) {
      allow(PROT_READ | PROT_WRITE), memcpy(to, from, bytes >> fails), allow(PROT_NONE);
      return fails ? UNKNOWN : 0;
    }
  abort();
}

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes) {
  return has_faulted ? ILLEGAL_ADDRESS : copy((char *)to, from, bytes, (char *)to, __func__);
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes) {
  return has_faulted ? ILLEGAL_ADDRESS : copy(to, (char *)from, bytes, (char *)from, __func__);
}

/* The threads of a block, each on a stack of its own. */
static void (*kernel)(void **);
static void **arguments, *stacks[MOST_THREADS], *scheduler, *barriers[MOST_THREADS];
static int thread, block_number, grid, votes, verdict;

/* Leaves the registers that a callee saves on one stack, and takes them from another. */
void mock_switch(void **from, void *to);
__asm__(".text\nmock_switch:\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

static int wait_at(void *barrier, bool vote) {
  barriers[thread] = barrier, votes |= vote;
  mock_switch(&stacks[thread], scheduler);
  return verdict;
}

static void run_thread(void) { kernel(arguments), wait_at(NULL, false); }

int mock_read_ptx_sreg_tid_x(void) { return thread; }
int mock_read_ptx_sreg_ctaid_x(void) { return block_number; }
int mock_read_ptx_sreg_nctaid_x(void) { return grid; }
void mock_barrier_cta_sync_aligned_all(int id) { wait_at(&verdict, false); }
bool mock_barrier_cta_red_or_aligned_all(int id, bool vote) { return wait_at(&votes, vote); }

static void run_block(int threads) {
  static _Alignas(16) char memory[MOST_THREADS][STACK];
  static unsigned turn;
  for (int n = 0; n < threads; n++) {
    void **top = (void **)(memory[n] + STACK);
    top[-2] = run_thread, stacks[n] = top - 8;
  }
  do {
    bool is_backwards = (turn = turn * 1103515245 + 12345) >> 16 & 1;
    for (int n = 0; n < threads; n++)
      thread = is_backwards ? threads - 1 - n : n, mock_switch(&scheduler, stacks[thread]);
    verdict = votes, votes = 0;
    for (int n = 1; n < threads; n++)
      if (barriers[n] != barriers[0]) fputs("mock GPU: threads part at a barrier\n", stderr), abort();
  } while (barriers[0]);
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void *stream, void **parameters, void **extra) {
  ENTER(true, UNKNOWN);
  if (!grid_x || grid_x >> 31 || !block_x || block_x > MOST_THREADS) abort();
  if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes || stream || extra) abort();
  kernel = function, arguments = parameters, grid = grid_x;
  allow(PROT_READ | PROT_WRITE);
  for (block_number = grid - 1; block_number >= 0; block_number--) run_block(block_x);
  has_faulted = is_due("kernel");
  for (int n = 0; n < block_count && has_faulted; n++) memset(blocks[n].start, 0x5A, blocks[n].bytes);
  return allow(PROT_NONE), 0;
}
