/* OpenMP with one thread: its library, and the calls that clang -fopenmp makes. */
#include <omp.h>
#include <time.h>

#define GIVES(name, value) int name() { return value; }
#define IDLE(name, ...) void name(__VA_ARGS__) {}

GIVES(omp_get_thread_num, 0) GIVES(omp_get_num_threads, 1) GIVES(omp_get_max_threads, 1)
GIVES(omp_get_num_procs, 1) GIVES(omp_get_thread_limit, 1) GIVES(omp_get_num_devices, 0)
GIVES(omp_in_parallel, 0) GIVES(omp_get_dynamic, 0) GIVES(omp_get_nested, 0)
GIVES(omp_get_level, 0) GIVES(omp_get_active_level, 0) GIVES(omp_get_max_active_levels, 1)
IDLE(omp_set_num_threads, int) IDLE(omp_set_dynamic, int) IDLE(omp_set_nested, int)
IDLE(omp_set_max_active_levels, int) IDLE(omp_set_schedule, omp_sched_t, int)

double omp_get_wtick() { return 1e-9; }
double omp_get_wtime() {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Another header's lock may be as small as an int. */
#define LOCK(kind, test) \
  void omp_init_##kind(omp_lock_t *lock) { *(int *)lock = 0; } \
  void omp_set_##kind(omp_lock_t *lock) { ++*(int *)lock; } \
  void omp_unset_##kind(omp_lock_t *lock) { --*(int *)lock; } \
  int omp_test_##kind(omp_lock_t *lock) { return test ? ++*(int *)lock : 0; } \
  IDLE(omp_destroy_##kind, omp_lock_t *)
LOCK(lock, !*(int *)lock) LOCK(nest_lock, 1)

#define AT void *, int
int __kmpc_global_thread_num(void *) { return 0; }
int __kmpc_single(AT) { return 1; }
int __kmpc_master(AT) { return 1; }
int __kmpc_masked(AT, int thread) { return !thread; }
int __kmpc_reduce(AT, int, long, void *, void *, void *) { return 1; }
int __kmpc_reduce_nowait(AT, int, long, void *, void *, void *) { return 1; }
IDLE(__kmpc_end_single, AT) IDLE(__kmpc_end_master, AT) IDLE(__kmpc_end_masked, AT)
IDLE(__kmpc_end_reduce, AT, void *) IDLE(__kmpc_end_reduce_nowait, AT, void *)
IDLE(__kmpc_critical, AT, void *) IDLE(__kmpc_end_critical, AT, void *)
IDLE(__kmpc_ordered, AT) IDLE(__kmpc_end_ordered, AT) IDLE(__kmpc_barrier, AT)
IDLE(__kmpc_serialized_parallel, AT) IDLE(__kmpc_end_serialized_parallel, AT)
IDLE(__kmpc_push_num_threads, AT, int) IDLE(__kmpc_push_proc_bind, AT, int)
IDLE(__kmpc_for_static_fini, AT) IDLE(__kmpc_dispatch_deinit, AT) IDLE(__kmpc_flush, void *)

/* The one thread gets all of a loop in one chunk. A dynamic loop asks for it right after `init`. */
#define LOOPS(suffix, T) \
  void __kmpc_for_static_init_##suffix(AT, int, int *is_last, T *first, T *last, T *stride, T, T) { \
    *is_last = 1, *stride = *last - *first + 1; \
  } \
  static T first_##suffix, last_##suffix, is_pending_##suffix; \
  void __kmpc_dispatch_init_##suffix(AT, int, T first, T last, T, T) { \
    first_##suffix = first, last_##suffix = last, is_pending_##suffix = 1; \
  } \
  int __kmpc_dispatch_next_##suffix(AT, int *is_last, T *first, T *last, T *stride) { \
    if (!is_pending_##suffix) return 0; \
    is_pending_##suffix = 0, *first = first_##suffix, *last = last_##suffix; \
    return *is_last = *stride = 1; \
  } \
  IDLE(__kmpc_dispatch_fini_##suffix, AT)
LOOPS(4, int) LOOPS(4u, unsigned) LOOPS(8, long) LOOPS(8u, unsigned long)
