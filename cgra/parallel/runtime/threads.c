/* A pool of threads that share a loop.

   Every loop is cut into the same number of chunks. A thread starts with its own, so that it meets
   the same data in loop after loop, and then takes those that others have not come to. Nobody
   waits for a thread that has not woken up. */
#include <cpuid.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CHUNKS_A_THREAD = 8, SPINS = 4000 };

bool cgra_has_avx2;

static int threads, chunks, workers;
static atomic_flag is_busy = ATOMIC_FLAG_INIT;
/* Chunk c of loop number n is free while `taken[c]` is n - 1. */
static _Alignas(64) atomic_uint loop_number, sleepers;
static _Alignas(64) atomic_uint taken[CGRA_MOST_CHUNKS];
static _Alignas(64) atomic_int finished;
/* Only a thread that has taken a chunk may read this. */
static struct { cgra_part *part; int64_t words, count, parts, totals; unsigned float_mode; } job;

static void forget_workers(void) { workers = sleepers = 0; }

__attribute__((constructor(101))) static void look_at_processor(void) {
  const char *given = getenv("CGRA_THREADS");
  char *end = "";
  cpu_set_t allowed;
  long count = given && *given                                    ? strtol(given, &end, 10)
               : sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                : CPU_COUNT(&allowed);
  if (*end || count < 1) {
    dprintf(2, "cgra: CGRA_THREADS is \"%s\"; it must be a positive number\n", given);
    _exit(2);
  }
  threads = count < CGRA_MOST_CHUNKS ? count : CGRA_MOST_CHUNKS;
  int most = CGRA_MOST_CHUNKS / threads;
  chunks = threads * (most < CHUNKS_A_THREAD ? most : CHUNKS_A_THREAD);
  pthread_atfork(NULL, NULL, forget_workers);

  unsigned a, b, c, d, needed = bit_OSXSAVE | bit_AVX | bit_FMA;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed) return;
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  bool saves_vectors = (a & 6) == 6;
  cgra_has_avx2 = saves_vectors && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}

int64_t cgra_threads(void) { return threads; }

static void take_chunks(int thread, unsigned number) {
  int done = 0;
  for (int n = 0; n < chunks; n++) {
    /* Its own forwards, then the others' backwards, away from where their owners are. */
    int own = chunks / threads, start = thread * own;
    int chunk = n < own ? start + n : (start + chunks - 1 - (n - own)) % chunks;
    unsigned free = number - 1;
    if (taken[chunk] != free || !atomic_compare_exchange_strong(&taken[chunk], &free, number))
      continue;
    int64_t first = job.count * chunk / chunks, end = job.count * (chunk + 1) / chunks;
    if (thread && !done) __builtin_ia32_ldmxcsr(job.float_mode);
    job.part(job.words, first, end - first, job.parts + 8 * job.totals * chunk);
    done++;
  }
  if (done) finished += done;
}

static void *work(void *thread) {
  for (unsigned seen = loop_number - 1;;) {
    for (int spin = 0; spin < SPINS && loop_number == seen; spin++) __builtin_ia32_pause();
    if (loop_number == seen) {
      sleepers++;
      syscall(SYS_futex, &loop_number, FUTEX_WAIT_PRIVATE, seen, NULL);
      sleepers--;
    }
    take_chunks((intptr_t)thread, seen = loop_number);
  }
}

/* Signals stay with the program's own threads. A worker that cannot start is not missed. */
static void start_workers(void) {
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  for (pthread_t worker; workers < threads - 1;)
    if (!pthread_create(&worker, NULL, work, (void *)(intptr_t)++workers)) pthread_detach(worker);
  pthread_sigmask(SIG_SETMASK, &old, NULL);
}

int64_t cgra_share(cgra_part *part, int64_t words, int64_t count, int64_t work, int64_t parts,
                   int64_t totals) {
  if (threads == 1 || count == 1 || work < cgra_least_work || atomic_flag_test_and_set(&is_busy))
    return part(words, 0, count, parts), 1;
  job = (typeof(job)){part, words, count, parts, totals, __builtin_ia32_stmxcsr()};
  finished = 0;
  unsigned number = ++loop_number;
  if (workers < threads - 1) start_workers();
  if (sleepers) syscall(SYS_futex, &loop_number, FUTEX_WAKE_PRIVATE, INT_MAX);
  take_chunks(0, number);
  for (int spin = 0; finished < chunks; spin += spin < SPINS)
    spin < SPINS ? __builtin_ia32_pause() : (void)sched_yield();
  atomic_flag_clear(&is_busy);
  return chunks;
}
