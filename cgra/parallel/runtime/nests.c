/* Sends each run of a nest to a GPU, to threads or to its original loop, and says which. */
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum cgra_choice cgra_choice;
int64_t cgra_least_work = CGRA_LEAST_WORK;
bool cgra_is_tracing;

static struct cgra_nest *first_nest, **last_nest = &first_nest;
static pthread_mutex_t tally_lock = PTHREAD_MUTEX_INITIALIZER;

/* Before the program's own constructors, which may have nests. */
__attribute__((constructor(101))) static void read_settings(void) {
  static const char *const choices[] = {"auto", "serial", "threads", "gpu"};
  const char *trace = getenv("CGRA_TRACE"), *device = getenv("CGRA_DEVICE");
  cgra_is_tracing = trace && *trace && strcmp(trace, "0");
  while (device && *device && strcasecmp(device, choices[cgra_choice]))
    if (++cgra_choice > CGRA_GPU) {
      dprintf(2, "cgra: CGRA_DEVICE is \"%s\"; it can be auto, gpu, threads or serial\n", device);
      _exit(2);
    }
  if (cgra_choice != CGRA_AUTO) cgra_least_work = 0;
}

/* Not through stderr, which the program may have closed or made wide. */
void cgra_trace(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (cgra_is_tracing) vdprintf(2, format, arguments);
  va_end(arguments);
}

void cgra_count(struct cgra_nest *nest, const char *place, const char *reason) {
  enum { MOST = sizeof nest->tallies / sizeof *nest->tallies };
  if (!cgra_is_tracing) return;
  pthread_mutex_lock(&tally_lock);
  if (!nest->tallies[0].place) *last_nest = nest, last_nest = &nest->next;
  struct cgra_tally *tally = nest->tallies;
  while (tally->place && tally < nest->tallies + MOST - 1 &&
         (strcmp(tally->place, place) || strcmp(tally->reason, reason)))
    tally++;
  *tally = (struct cgra_tally){place, reason, tally->count + 1};
  pthread_mutex_unlock(&tally_lock);
}

__attribute__((destructor(101))) static void print_tallies(void) {
  for (struct cgra_nest *nest = first_nest; nest; nest = nest->next)
    for (size_t n = 0; n < sizeof nest->tallies / sizeof *nest->tallies; n++) {
      struct cgra_tally tally = nest->tallies[n];
      if (tally.count)
        cgra_trace("cgra: %s: %lld %s %s%s%s\n", nest->location, (long long)tally.count,
                   tally.count == 1 ? "run" : "runs", tally.place, *tally.reason ? ": " : "",
                   tally.reason);
    }
}

bool cgra_run_on_threads(struct cgra_nest *nest, int64_t words, int64_t workspace_bytes) {
  void *workspace = workspace_bytes ? aligned_alloc(256, workspace_bytes) : NULL;
  if (workspace_bytes && !workspace) return false;
  nest->on_threads(words, (int64_t)workspace, 0);
  free(workspace);
  return true;
}

static bool run(struct cgra_nest *nest, const struct cgra_request *request) {
  if (cgra_choice == CGRA_SERIAL) return cgra_decline(nest, "CGRA_DEVICE says so");
  const char *why_not = cgra_try_gpu(nest, request);
  if (!why_not) return cgra_count(nest, "on the GPU", ""), true;
  if (request->shared_work < cgra_least_work) return cgra_decline(nest, CGRA_TOO_SMALL);
  if (cgra_is_watching) cgra_hand_back();
  if (!cgra_run_on_threads(nest, request->words, request->threads_workspace))
    return cgra_decline(nest, "there is no memory for its temporary arrays");
  return cgra_count(nest, "on threads", why_not), true;
}

bool cgra_run(struct cgra_nest *nest, const struct cgra_request *request) {
  int programs_errno = errno;
  bool ran = run(nest, request);
  errno = programs_errno;
  return ran;
}
