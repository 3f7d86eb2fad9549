/* Sums of long doubles in the current rounding mode, linked only into programs that set one. The
   library's always round to nearest, and printf and strtod find their last digit by such a sum. */
typedef union {
  long double real;
  unsigned __int128 bits;
} Quad;

enum { TO_NEAREST, TOWARD_ZERO, DOWNWARD, UPWARD };

long double __real___addtf3(long double, long double);
#define add __real___addtf3

static int is_negative(long double x) { return (Quad){x}.bits >> 127; }
static int is_zero(long double x) { return (Quad){x}.bits << 1 == 0; }
static int is_finite(long double x) { return (Quad){x}.bits << 1 >> 113 != 0x7fff; }

long double __wrap___addtf3(long double a, long double b) {
  int mode;
  __asm__ volatile("frrm %0" : "=r"(mode));
  Quad sum = {add(a, b)};
  if (mode == TO_NEAREST || mode > UPWARD || !is_finite(a) || !is_finite(b)) return sum.real;
  if (is_zero(sum.real)) return mode == DOWNWARD ? -add(-a, -b) : sum.real;
  /* The exact error, by Dekker's method, which starts from the larger operand. */
  int is_first = (Quad){a}.bits << 1 > (Quad){b}.bits << 1;
  long double error = add(is_first ? b : a, add(is_first ? a : b, -sum.real));
  if (is_zero(error)) return sum.real;
  int is_too_large = is_negative(error) != is_negative(sum.real);
  int rounds_outward = mode == (is_negative(sum.real) ? DOWNWARD : UPWARD);
  sum.bits += rounds_outward - is_too_large;
  return sum.real;
}

long double __wrap___subtf3(long double a, long double b) { return __wrap___addtf3(a, -b); }
