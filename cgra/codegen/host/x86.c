/* What code for x86-64 and glibc calls, where that differs from the host in more than a name.
   cgra/frontend/calls.py and translated.py direct the calls here. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <locale.h>
#include <search.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <wchar.h>

/* Variable arguments. On x86-64 integers and floats have their own registers, and what is left of
   both shares the stack. Only the format says in which order the host expects them. */
struct list {
  unsigned integer, real; /* the offsets of the next of each in `saved` */
  uint64_t *stack;
  char *saved;
};
enum { INTEGERS_END = 48, REALS_END = 176, WIDE = 1, SCANS = 2, MOST_ARGUMENTS = 512 };

static int letter(const void *format, int kind, size_t at) {
  return kind & WIDE ? ((const wchar_t *)format)[at] : ((const unsigned char *)format)[at];
}

static int is_among(int code, const char *letters) { return code > 0 && code < 128 && strchr(letters, code); }

/* The position that a `3$` at `at` gives, which is then skipped; or else -1. */
static int stated_position(const void *format, int kind, size_t *at) {
  size_t end = *at;
  int number = 0;
  while (is_among(letter(format, kind, end), "0123456789") && number < MOST_ARGUMENTS)
    number = 10 * number + letter(format, kind, end++) - '0';
  if (!number || letter(format, kind, end) != '$') return -1;
  *at = end + 1;
  return number - 1;
}

/* Marks the arguments that are floats, and gives the number of all. */
static int read_format(const void *format, int kind, char *is_real) {
  int next = 0, count = 0;
  for (size_t at = 0; letter(format, kind, at);) {
    if (letter(format, kind, at++) != '%') continue;
    int own = stated_position(format, kind, &at), code, is_skipped = 0;
    while (is_among(code = letter(format, kind, at), "-+ #'I.0123456789*hlLqjzt")) {
      at++;
      if (code != '*' || (is_skipped = kind & SCANS)) continue;
      int width = stated_position(format, kind, &at);
      if (width < 0) width = next++;
      if (width >= count) count = width + 1;
    }
    if (code) at++;
    if (!code || code == '%' || is_skipped || (code == 'm' && !(kind & SCANS))) continue;
    if (own < 0) own = next++;
    if (own >= count) count = own + 1;
    if (count > MOST_ARGUMENTS) abort();
    is_real[own] = !(kind & SCANS) && is_among(code, "aAeEfFgG");
  }
  return count;
}

/* The words are good until the next call, and no function with a format calls the program back. */
uint64_t *__cgra_x86_list(const void *format, int kind, const struct list *original) {
  static uint64_t words[MOST_ARGUMENTS];
  char is_real[MOST_ARGUMENTS] = {0};
  struct list list = *original;
  int count = format ? read_format(format, kind, is_real) : 0;
  for (int i = 0; i < count; i++) {
    unsigned *offset = is_real[i] ? &list.real : &list.integer;
    if (*offset < (is_real[i] ? REALS_END : INTEGERS_END)) {
      memcpy(&words[i], list.saved + *offset, 8);
      *offset += is_real[i] ? 16 : 8;
    } else {
      words[i] = *list.stack++;
    }
  }
  return words;
}

/* The `count` arguments are the integer registers, the floats, and then the words on the stack. */
uint64_t *__cgra_x86_order(const void *format, int kind, int integers, int reals, int count, ...) {
  uint64_t saved[REALS_END / 8], stack[MOST_ARGUMENTS];
  struct list list = {INTEGERS_END - 8 * integers, REALS_END - 16 * reals, stack, (char *)saved};
  va_list rest;
  va_start(rest, count);
  for (int i = 0; i < integers; i++) saved[list.integer / 8 + i] = va_arg(rest, uint64_t);
  for (int i = 0; i < reals; i++) saved[list.real / 8 + 2 * i] = va_arg(rest, uint64_t);
  for (int i = 0; i < count - integers - reals && i < MOST_ARGUMENTS; i++) stack[i] = va_arg(rest, uint64_t);
  va_end(rest);
  return __cgra_x86_list(format, kind, &list);
}

/* The host extends the sign of an int that is returned, and machine code does not. */
typedef long comparison(const void *, const void *, void *);
static comparison *current;
static int narrowed(const void *a, const void *b, void *more) { return current(a, b, more); }

#define COMPARING(result, name, parameters, ...) \
  result __cgra_x86_##name parameters {          \
    comparison *outer = current;                 \
    current = compare;                           \
    result found = (result)(__VA_ARGS__);        \
    current = outer;                             \
    return found;                                \
  }
#define PAIR (int (*)(const void *, const void *))narrowed
COMPARING(int, qsort, (void *first, size_t count, size_t size, comparison *compare),
          qsort(first, count, size, PAIR), 0)
COMPARING(void *, bsearch, (void *key, void *first, size_t count, size_t size, comparison *compare),
          bsearch(key, first, count, size, PAIR))
COMPARING(void *, lsearch, (void *key, void *first, size_t *count, size_t size, comparison *compare),
          lsearch(key, first, count, size, PAIR))
COMPARING(void *, lfind, (void *key, void *first, size_t *count, size_t size, comparison *compare),
          lfind(key, first, count, size, PAIR))
COMPARING(void *, tsearch, (void *key, void **root, comparison *compare), tsearch(key, root, PAIR))
COMPARING(void *, tfind, (void *key, void **root, comparison *compare), tfind(key, root, PAIR))
COMPARING(void *, tdelete, (void *key, void **root, comparison *compare), tdelete(key, root, PAIR))

/* By way of qsort, which keeps equal elements in order as glibc's does. */
static void *context;
static int with_context(const void *a, const void *b) { return current(a, b, context); }

void __cgra_x86_qsort_r(void *first, size_t count, size_t size, comparison *compare, void *more) {
  comparison *outer = current;
  void *outer_context = context;
  current = compare, context = more;
  qsort(first, count, size, with_context);
  current = outer, context = outer_context;
}

/* In an empty environment glibc stays with "C", and musl turns to UTF-8. */
char *__cgra_x86_setlocale(int category, const char *name) {
  int is_chosen = getenv("LC_ALL") || getenv("LC_CTYPE") || getenv("LANG");
  return setlocale(category, name && !*name && !is_chosen ? "C" : name);
}

char *__cgra_x86_strerror_r(int number, char *spare, size_t size) { return strerror(number); }

struct x86_stat {
  uint64_t device, inode, links;
  uint32_t mode, user, group, unused;
  uint64_t special;
  int64_t size, block_size, blocks;
  struct timespec accessed, modified, changed;
  int64_t reserved[3];
};

static int converted(int status, const struct stat *s, struct x86_stat *to) {
  if (!status)
    *to = (struct x86_stat){s->st_dev,     s->st_ino,    s->st_nlink, s->st_mode, s->st_uid,
                            s->st_gid,     0,            s->st_rdev,  s->st_size, s->st_blksize,
                            s->st_blocks,  s->st_atim,   s->st_mtim,  s->st_ctim};
  return status;
}

int __cgra_x86_fstatat(int folder, const char *name, struct x86_stat *to, int flags) {
  struct stat own;
  return converted(fstatat(folder, name, &own, flags), &own, to);
}

int __cgra_x86_fstat(int descriptor, struct x86_stat *to) {
  struct stat own;
  return converted(fstat(descriptor, &own), &own, to);
}

int __cgra_x86_stat(const char *name, struct x86_stat *to) { return __cgra_x86_fstatat(AT_FDCWD, name, to, 0); }

int __cgra_x86_lstat(const char *name, struct x86_stat *to) {
  return __cgra_x86_fstatat(AT_FDCWD, name, to, AT_SYMLINK_NOFOLLOW);
}

/* Before glibc 2.33 they had a version in front. */
int __cgra_x86_xstat(int version, const char *name, struct x86_stat *to) { return __cgra_x86_stat(name, to); }
int __cgra_x86_lxstat(int version, const char *name, struct x86_stat *to) { return __cgra_x86_lstat(name, to); }
int __cgra_x86_fxstat(int version, int descriptor, struct x86_stat *to) { return __cgra_x86_fstat(descriptor, to); }
