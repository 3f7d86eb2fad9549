/* What a program written for another C library calls, in terms of musl. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

/* _FORTIFY_SOURCE: the plain function, after a check against the room in the target. */
static void check(size_t needed, size_t room) {
  if (needed <= room) return;
  fputs("buffer overflow detected\n", stderr);
  abort();
}

#define CHECKED(result, name, second, needed)                              \
  WEAK result __##name##_chk(result to, second from, size_t n, size_t room) { \
    check(needed, room);                                                   \
    return name(to, from, n);                                              \
  }
CHECKED(void *, memcpy, const void *, n)
CHECKED(void *, memmove, const void *, n)
CHECKED(void *, mempcpy, const void *, n)
CHECKED(void *, memset, int, n)
CHECKED(char *, strncpy, const char *, n)
CHECKED(char *, stpncpy, const char *, n)
CHECKED(char *, strncat, const char *, strlen(to) + strnlen(from, n) + 1)

#define CHECKED_STRING(name, kept)                                    \
  WEAK char *__##name##_chk(char *to, const char *from, size_t room) { \
    check(kept + strlen(from) + 1, room);                             \
    return name(to, from);                                            \
  }
CHECKED_STRING(strcpy, 0)
CHECKED_STRING(stpcpy, 0)
CHECKED_STRING(strcat, strlen(to))

WEAK size_t __fread_chk(void *to, size_t room, size_t size, size_t count, FILE *file) {
  check(size * count, room);
  return fread(to, size, count, file);
}

WEAK size_t __fread_unlocked_chk(void *to, size_t room, size_t size, size_t count, FILE *file) {
  return __fread_chk(to, room, size, count, file);
}

WEAK char *__fgets_chk(char *to, size_t room, int size, FILE *file) {
  check(size, room);
  return fgets(to, size, file);
}

WEAK char *__fgets_unlocked_chk(char *to, size_t room, int size, FILE *file) {
  return __fgets_chk(to, room, size, file);
}

WEAK void __explicit_bzero_chk(void *to, size_t size, size_t room) { __memset_chk(to, 0, size, room); }
WEAK char *__realpath_chk(const char *name, char *to, size_t room) { return realpath(name, to); }

WEAK char *__getcwd_chk(char *to, size_t size, size_t room) {
  check(size, room);
  return getcwd(to, size);
}

WEAK long __fdelt_chk(long descriptor) {
  check(descriptor, FD_SETSIZE - 1);
  return descriptor / (8 * sizeof(long));
}

WEAK ssize_t __read_chk(int descriptor, void *to, size_t size, size_t room) {
  check(size, room);
  return read(descriptor, to, size);
}

WEAK int __vfprintf_chk(FILE *file, int flag, const char *format, va_list rest) {
  return vfprintf(file, format, rest);
}

WEAK int __vprintf_chk(int flag, const char *format, va_list rest) { return vprintf(format, rest); }

WEAK int __vsnprintf_chk(char *to, size_t size, int flag, size_t room, const char *format,
                         va_list rest) {
  check(size, room);
  return vsnprintf(to, size, format, rest);
}

WEAK int __vsprintf_chk(char *to, int flag, size_t room, const char *format, va_list rest) {
  int length = vsprintf(to, format, rest);
  check(length + 1, room);
  return length;
}

WEAK int __vasprintf_chk(char **to, int flag, const char *format, va_list rest) {
  return vasprintf(to, format, rest);
}

#define FORWARD(function, ...)                      \
  va_list rest;                                     \
  va_start(rest, format);                           \
  int length = function(__VA_ARGS__, format, rest); \
  va_end(rest);                                     \
  return length;

WEAK int __printf_chk(int flag, const char *format, ...) { FORWARD(vfprintf, stdout) }

WEAK int __fprintf_chk(FILE *file, int flag, const char *format, ...) { FORWARD(vfprintf, file) }

WEAK int __dprintf_chk(int to, int flag, const char *format, ...) { FORWARD(vdprintf, to) }

WEAK int __asprintf_chk(char **to, int flag, const char *format, ...) { FORWARD(vasprintf, to) }

WEAK int __sprintf_chk(char *to, int flag, size_t room, const char *format, ...) {
  FORWARD(__vsprintf_chk, to, flag, room)
}

WEAK int __snprintf_chk(char *to, size_t size, int flag, size_t room, const char *format, ...) {
  FORWARD(__vsnprintf_chk, to, size, flag, room)
}

/* x86-64's jmp_buf has 25 words where the host's needs 26, so ra and sp share one. */
#define EACH_SAVED(integer, floating)                   \
  ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"       \
  integer " s\\n, 8 + 16 * \\n(a0)\n"                   \
  floating " fs\\n, 16 + 16 * \\n(a0)\n"                \
  ".endr\n"

__attribute__((naked)) void __cgra_setjmp(void) {
  __asm__("sw ra, 0(a0)\n sw sp, 4(a0)\n" EACH_SAVED("sd", "fsd") "li a0, 0\n ret");
}

__attribute__((naked)) void __cgra_longjmp(void) {
  __asm__("lwu ra, 0(a0)\n lwu sp, 4(a0)\n" EACH_SAVED("ld", "fld")
          "seqz a0, a1\n add a0, a0, a1\n ret");
}

/* AArch64 gives these four flags each other's bits. The mode arrives in its register as usual. */
int __cgra_aarch64_openat(int folder, const char *name, int flags, int mode) {
  static const int from_bit_14[] = {O_DIRECTORY, O_NOFOLLOW, O_DIRECT, O_LARGEFILE};
  int ours = flags & ~(15 << 14);
  for (int i = 0; i < 4; i++) ours |= flags >> (14 + i) & 1 ? from_bit_14[i] : 0;
  return openat(folder, name, ours, mode);
}

int __cgra_aarch64_open(const char *name, int flags, int mode) {
  return __cgra_aarch64_openat(AT_FDCWD, name, flags, mode);
}

/* glibc's other names for standard functions. */
WEAK double gamma(double x) { return lgamma(x); }
WEAK float gammaf(float x) { return lgammaf(x); }
WEAK int isinff(float x) { return __builtin_isinf_sign(x); }
WEAK int isinfl(long double x) { return __builtin_isinf_sign(x); }
WEAK int isnanf(float x) { return x != x; }
WEAK int isnanl(long double x) { return x != x; }
WEAK int finitel(long double x) { return __builtin_isfinite(x); }
WEAK char *canonicalize_file_name(const char *name) { return realpath(name, NULL); }
WEAK void *rawmemchr(const void *from, int byte) { return memchr(from, byte, PTRDIFF_MAX); }
WEAK time_t timelocal(struct tm *time) { return mktime(time); }
WEAK long long strtoq(const char *text, char **end, int base) { return strtoll(text, end, base); }
WEAK unsigned long long strtouq(const char *text, char **end, int base) {
  return strtoull(text, end, base);
}

/* A struct drand48_data begins with the generator's 48 bits. */
WEAK int srand48_r(long seed, unsigned short *state) {
  state[0] = 0x330E, state[1] = seed, state[2] = seed >> 16;
  return 0;
}
WEAK int drand48_r(unsigned short *state, double *next) { return *next = erand48(state), 0; }
WEAK int lrand48_r(unsigned short *state, long *next) { return *next = nrand48(state), 0; }
WEAK int mrand48_r(unsigned short *state, long *next) { return *next = jrand48(state), 0; }

WEAK unsigned error_message_count;

static void report(int status, int cause, const char *format, va_list rest) {
  vfprintf(stderr, format, rest);
  fprintf(stderr, cause ? ": %s\n" : "\n", strerror(cause));
  error_message_count++;
  if (status) exit(status);
}

#define REPORT(...)                    \
  fflush(stdout);                      \
  fprintf(stderr, __VA_ARGS__);        \
  va_list rest;                        \
  va_start(rest, format);              \
  report(status, cause, format, rest); \
  va_end(rest);

WEAK void error(int status, int cause, const char *format, ...) { REPORT("%s: ", program_invocation_name) }

WEAK void error_at_line(int status, int cause, const char *file, unsigned line, const char *format, ...) {
  REPORT(file ? "%s:%s:%u: " : "%s: ", program_invocation_name, file, line)
}

/* Our heap has nothing to tune and gives nothing back, and the code keeps no chain of frames. */
WEAK int mallopt(int parameter, int value) { return 1; }
WEAK int malloc_trim(size_t spare) { return 0; }
WEAK int backtrace(void **frames, int most) { return 0; }
WEAK char **backtrace_symbols(void *const *frames, int count) { return NULL; }
WEAK void backtrace_symbols_fd(void *const *frames, int count, int descriptor) {}

/* Apple's headers and optimiser call these. */
WEAK void memset_pattern16(char *to, const char *pattern, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 16) memcpy(to + at, pattern, bytes - at < 16 ? bytes - at : 16);
}

WEAK void __assert_rtn(const char *function, const char *file, int line, const char *condition) {
  __assert_fail(condition, file, line, function);
}
