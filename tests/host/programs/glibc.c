/* Names that glibc's headers show and musl's do not. Each part uses only the headers above it. */
#include <stdint.h>
#if __WORDSIZE != 64 || _POSIX_C_SOURCE < 200809L || !defined _DEFAULT_SOURCE
#error "the default features are not glibc's"
#endif

#include <stdlib.h>
__BEGIN_DECLS
struct from_stdlib { int8_t a; u_int b; ulong c; ssize_t d; pid_t e; fd_set f; struct timeval g; };
static __always_inline __uint32_t swapped(u_int32_t x) { return BYTE_ORDER + htobe32(x); }
static int compare(const int *a, const int *b) { return *a - *b; }
__END_DECLS

#include <malloc.h>
static void show(double x) { printf("%.9g ", x); }

#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
enum { FLAGS = O_RDWR + LOCK_EX + S_IFREG + SIGCLD + ACCESSPERMS };

#include <byteswap.h>
#include <error.h>
#include <execinfo.h>
#include <ieee754.h>
#include <math.h>
#include <sys/cdefs.h>
#include <sys/queue.h>

struct item { int value; TAILQ_ENTRY(item) links; } items[] = {{3}, {1}};
TAILQ_HEAD(, item) queue = TAILQ_HEAD_INITIALIZER(queue);
volatile float low = -INFINITY;

int main(void) {
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, (__compar_fn_t)compare);
  for (int i = 0; i < 2; i++) TAILQ_INSERT_HEAD(&queue, &items[i], links);
  struct drand48_data generator;
  double uniform;
  long whole;
  srand48_r(123456789, &generator), drand48_r(&generator, &uniform), mrand48_r(&generator, &whole);
  union ieee754_double parts = {M_PI};
  char text[30];
  show(swapped(numbers[0])), show(FLAGS), show(bswap_16(1)), show(TAILQ_FIRST(&queue)->value);
  show(uniform), show(whole), show(parts.ieee.exponent), show(gamma(-1 / low + 5));
  show(!isinff(low)), show(isnanf(low)), show(mallopt(M_TOP_PAD, 0)), puts(gcvt(M_E, 5, text));
  srand48(123456789), show(drand48());
  error(0, 0, "noted");
#ifdef _GNU_SOURCE
  off64_t offset = error_message_count;
  printf("%.16Lf %a %a %ld\n", M_PIl, M_LN2f, MAXFLOAT, offset);
#endif
}
