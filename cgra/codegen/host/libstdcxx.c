/* The compiled part of libstdc++ that numerical C++ needs when it arrives as IR: std::cout and
   std::cerr, the clocks, and what the containers call to report misuse. The layouts are those of
   its ABI, because the headers' inline code reaches into the objects. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DEFINE(result, name, symbol, ...)                            \
  __attribute__((weak)) result name(__VA_ARGS__) __asm__(symbol); \
  result name(__VA_ARGS__)

#define REPORTS(name, symbol)                      \
  DEFINE(void, name, symbol, void) {               \
    fputs("uncaught std::" #name "\n", stderr);    \
    abort();                                       \
  }
REPORTS(length_error, "_ZSt20__throw_length_errorPKc")
REPORTS(logic_error, "_ZSt19__throw_logic_errorPKc")
REPORTS(invalid_argument, "_ZSt24__throw_invalid_argumentPKc")
REPORTS(out_of_range, "_ZSt24__throw_out_of_range_fmtPKcz")
REPORTS(bad_alloc, "_ZSt17__throw_bad_allocv")
REPORTS(bad_array_new_length, "_ZSt28__throw_bad_array_new_lengthv")
REPORTS(bad_function_call, "_ZSt25__throw_bad_function_callv")
REPORTS(bad_cast, "_ZSt16__throw_bad_castv")

__attribute__((weak)) char __libc_single_threaded = 1;

static long nanoseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

DEFINE(long, system_now, "_ZNSt6chrono3_V212system_clock3nowEv", void) {
  return nanoseconds(CLOCK_REALTIME);
}

DEFINE(long, steady_now, "_ZNSt6chrono3_V212steady_clock3nowEv", void) {
  return nanoseconds(CLOCK_MONOTONIC);
}

enum {
  BOOLALPHA = 1, DEC = 2, FIXED = 4, HEX = 8, INTERNAL = 16, LEFT = 32, OCT = 64, SCIENTIFIC = 256,
  SHOWBASE = 512, SHOWPOINT = 1024, SHOWPOS = 2048, SKIPWS = 4096, UPPERCASE = 16384,
};

static const struct ctype {
  char before[56], is_ready, widened[256];
} characters = {
#define FOUR(n) n, n + 1, n + 2, n + 3
#define SIXTEEN(n) FOUR(n), FOUR(n + 4), FOUR(n + 8), FOUR(n + 12)
#define SIXTY_FOUR(n) SIXTEEN(n), SIXTEEN(n + 16), SIXTEEN(n + 32), SIXTEEN(n + 48)
    .is_ready = 1, .widened = {SIXTY_FOUR(0), SIXTY_FOUR(64), SIXTY_FOUR(128), SIXTY_FOUR(192)}};

struct ios {
  const void *table;
  long precision, width;
  int flags, exceptions, state;
  char unused[188], fill, has_fill;
  FILE *const *file; /* in place of the stream buffer */
  const struct ctype *ctype;
};

typedef struct {
  const long *table;
  struct ios ios;
} ostream;

/* Three words before a virtual table is the offset of the virtual base. */
static const long table[] = {sizeof(void *), 0, 0};
#define STREAM(file) {table + 3, {0, 6, 0, DEC | SKIPWS, 0, 0, {0}, ' ', 1, &file, &characters}}
__attribute__((weak)) ostream _ZSt4cout = STREAM(stdout), _ZSt4cerr = STREAM(stderr),
                              _ZSt4clog = STREAM(stderr);

DEFINE(void, start_streams, "_ZNSt8ios_base4InitC1Ev", void) {}
DEFINE(void, stop_streams, "_ZNSt8ios_base4InitD1Ev", void) {}
DEFINE(void, prepare_ctype, "_ZNKSt5ctypeIcE13_M_widen_initEv", void) {}
DEFINE(int, synchronise, "_ZNSt8ios_base15sync_with_stdioEb", void) { return 1; }

DEFINE(void, clear, "_ZNSt9basic_iosIcSt11char_traitsIcEE5clearESt12_Ios_Iostate", struct ios *ios,
       int state) {
  ios->state = state;
}

/* The padding goes after the first `split` characters, unless the text is to be at the left. */
static ostream *pad(ostream *out, const char *text, long length, long split) {
  FILE *file = *out->ios.file;
  if (out->ios.flags & LEFT) split = length;
  fwrite(text, 1, split, file);
  for (; out->ios.width > length; out->ios.width--) fputc(out->ios.fill, file);
  fwrite(text + split, 1, length - split, file);
  out->ios.width = 0;
  return out;
}

static ostream *pad_number(ostream *out, char *text) {
  long prefix = strchr("+-", text[0]) ? 1 : text[0] == '0' && (text[1] | 32) == 'x' ? 2 : 0;
  pad(out, text, strlen(text), out->ios.flags & INTERNAL ? prefix : 0);
  free(text);
  return out;
}

static ostream *put_integer(ostream *out, long value, int is_signed, unsigned long mask) {
  int flags = out->ios.flags;
  char format[8], *text;
  char kind = flags & OCT ? 'o' : flags & HEX ? "xX"[!!(flags & UPPERCASE)] : "ud"[is_signed];
  sprintf(format, "%%%sl%c", kind == 'd' ? "+" + !(flags & SHOWPOS) : "#" + !(flags & SHOWBASE), kind);
  if (asprintf(&text, format, kind == 'd' ? value : value & mask) < 0) abort();
  return pad_number(out, text);
}

static ostream *put_real(ostream *out, long double value) {
  int flags = out->ios.flags;
  char format[12], *text;
  char kind = (flags & UPPERCASE ? "GfEA" : "gfea")[!!(flags & FIXED) + 2 * !!(flags & SCIENTIFIC)];
  sprintf(format, "%%%s%s.*L%c", "+" + !(flags & SHOWPOS), "#" + !(flags & SHOWPOINT), kind);
  if (asprintf(&text, format, (kind | 32) == 'a' ? -1 : (int)out->ios.precision, value) < 0) abort();
  return pad_number(out, text);
}

#define OSTREAM "St11char_traitsIcEERSt13basic_ostreamI"

DEFINE(ostream *, insert, "_ZSt16__ostream_insertIc" OSTREAM "T_T0_ES6_PKS3_l", ostream *out,
       const char *text, long length) {
  return pad(out, text, length, 0);
}

DEFINE(ostream *, put_text, "_ZStlsI" OSTREAM "cT_ES5_PKc", ostream *out, const char *text) {
  return insert(out, text, strlen(text));
}

DEFINE(ostream *, put_char, "_ZStlsI" OSTREAM "cT_ES5_c", ostream *out, long code) {
  return insert(out, &(char){code}, 1);
}

DEFINE(ostream *, put, "_ZNSo3putEc", ostream *out, int code) {
  fputc(code, *out->ios.file);
  return out;
}

DEFINE(ostream *, flush, "_ZNSo5flushEv", ostream *out) {
  fflush(*out->ios.file);
  return out;
}

DEFINE(ostream *, std_flush, "_ZSt5flushIc" OSTREAM "T_T0_ES6_", ostream *out) { return flush(out); }

DEFINE(ostream *, endl, "_ZSt4endlIc" OSTREAM "T_T0_ES6_", ostream *out) {
  return flush(put(out, '\n'));
}

/* Optimised code calls _M_insert where unoptimised code calls operator<<. */
#define PRINTS(code, type, expression)                                                      \
  DEFINE(ostream *, print_##code, "_ZNSolsE" #code, ostream *out, type value) {             \
    return expression;                                                                      \
  }                                                                                         \
  DEFINE(ostream *, insert_##code, "_ZNSo9_M_insertI" #code "EERSoT_", ostream *out, type value) { \
    return expression;                                                                      \
  }
PRINTS(s, long, put_integer(out, (short)value, 1, 0xffff))
PRINTS(t, long, put_integer(out, value, 0, 0xffff))
PRINTS(i, int, put_integer(out, value, 1, 0xffffffff))
PRINTS(j, int, put_integer(out, value, 0, 0xffffffff))
PRINTS(l, long, put_integer(out, value, 1, -1))
PRINTS(m, long, put_integer(out, value, 0, -1))
PRINTS(x, long, put_integer(out, value, 1, -1))
PRINTS(y, long, put_integer(out, value, 0, -1))
PRINTS(f, float, put_real(out, value))
PRINTS(d, double, put_real(out, value))
PRINTS(e, long double, put_real(out, value))
PRINTS(b, long, out->ios.flags & BOOLALPHA ? put_text(out, value & 1 ? "true" : "false")
                                           : put_integer(out, value & 1, 1, 1))

DEFINE(ostream *, apply, "_ZNSolsEPFRSoS_E", ostream *out, ostream *(*change)(ostream *)) {
  return change(out);
}

DEFINE(ostream *, apply_to_base, "_ZNSolsEPFRSt8ios_baseS0_E", ostream *out,
       void (*change)(struct ios *)) {
  change(&out->ios);
  return out;
}

#define SETS(field, suffix)                                                                       \
  DEFINE(ostream *, set_##field, "_ZStlsIc" OSTREAM "T_T0_ES6_St" suffix, ostream *out, long value) { \
    out->ios.field = (int)value;                                                                  \
    return out;                                                                                   \
  }
SETS(width, "5_Setw")
SETS(precision, "13_Setprecision")
SETS(fill, "8_SetfillIS3_E")
