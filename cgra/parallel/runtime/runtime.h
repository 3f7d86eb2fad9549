/* What a native executable's nests call. Addresses pass as integers, as a nest has them.
   Times and work are in instructions of one CPU core. */
#include <stdbool.h>
#include <stdint.h>

#define CGRA_MOST_CHUNKS 512
#define CGRA_TOO_SMALL "it is too short to share"

struct cgra_tally { const char *place, *reason; int64_t count; };

struct cgra_nest {
  const char *location;
  void (*on_threads)(int64_t words, int64_t workspace, int64_t arrays);
  void (*on_gpu)(int64_t words, int64_t workspace, int64_t arrays); /* or null */
  struct cgra_tally tallies[16];
  struct cgra_nest *next;
};

struct cgra_kernel { const char *name; unsigned threads; void *function; };

/* `shift` takes an address in the range to the GPU's copy. */
struct cgra_array { int64_t low, high, shift, is_written, is_exact; };

struct cgra_request {
  int64_t words, word_count, shared_work, threads_time, threads_workspace;
  int64_t arrays, array_count, fits_gpu, gpu_time, gpu_workspace;
};

/* nests.c. Both are false if the original loop must run. */
enum cgra_choice { CGRA_AUTO, CGRA_SERIAL, CGRA_THREADS, CGRA_GPU };
extern enum cgra_choice cgra_choice;
extern int64_t cgra_least_work;
extern bool cgra_is_tracing;
bool cgra_run(struct cgra_nest *nest, const struct cgra_request *request);
bool cgra_run_on_threads(struct cgra_nest *nest, int64_t words, int64_t workspace_bytes);
void cgra_count(struct cgra_nest *nest, const char *place, const char *reason);
void cgra_trace(const char *format, ...);

static inline bool cgra_decline(struct cgra_nest *nest, const char *reason) {
  if (cgra_is_tracing) cgra_count(nest, "in order", reason);
  return false;
}

/* threads.c. Gives the number of chunks, each of which has left `totals` words in `parts`. */
typedef void cgra_part(int64_t words, int64_t first, int64_t count, int64_t totals);
extern bool cgra_has_avx2;
int64_t cgra_threads(void);
int64_t cgra_share(cgra_part *part, int64_t words, int64_t count, int64_t work, int64_t parts,
                   int64_t totals);

#define CGRA_PART static inline __attribute__((always_inline)) void
#define CGRA_FOR_ANY_CPU(name) \
  __attribute__((target("avx2,fma"))) static void name##_avx2(int64_t a, int64_t b, int64_t c, \
                                                              int64_t d) { \
    name##_body(a, b, c, d); \
  } \
  static void name(int64_t a, int64_t b, int64_t c, int64_t d) { \
    cgra_has_avx2 ? name##_avx2(a, b, c, d) : name##_body(a, b, c, d); \
  }

/* gpu.c. The program's own code need not ask for memory back unless `cgra_is_watching`. */
extern bool cgra_is_watching;
extern const char cgra_ptx[];
const char *cgra_try_gpu(struct cgra_nest *nest, const struct cgra_request *request);
void cgra_launch(struct cgra_kernel *kernel, int64_t blocks, int64_t words, int word_count);
int64_t cgra_fetch(int64_t address, int64_t bytes);
void cgra_touch(int64_t address, int64_t bytes, bool writes);
void cgra_release(bool writes);
void cgra_hand_back(void);

static inline bool cgra_may_pay(int64_t work) { return work >= cgra_least_work || cgra_is_watching; }

static inline void cgra_before_reading(int64_t address, int64_t bytes) {
  if (cgra_is_watching) cgra_touch(address, bytes, false);
}
