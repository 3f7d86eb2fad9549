from csource.kit import c_of, output_of
from translate.kit import needs_x86

CALLER = r"""
@format = private unnamed_addr constant [7 x i8] c"%g %d\0A\00"
@cgra_threads = internal global i32 7
declare i1 @nest_3(ptr, i32, double)
declare i32 @printf(ptr, ...)
define internal double @exp(double %x) {
  ret double 0.0
}
define i32 @main() {
  %out = alloca double
  %one = call double @exp(double 1.0)
  %ran = call i1 @nest_3(ptr %out, i32 -2, double %one)
  br i1 %ran, label %after, label %original
original:
  store double 9.0, ptr %out
  br label %after
after:
  %result = load double, ptr %out
  %threads = load i32, ptr @cgra_threads
  call i32 (ptr, ...) @printf(ptr @format, double %result, i32 %threads)
  ret i32 0
}
"""
NEST = """
static bool nest_3(void *out, int32_t n, double x) {
    *(double *)out = n * cgra_threads * __builtin_exp(*(volatile double *)&x);
    return true;
}
"""


@needs_x86
def test_given_functions_and_the_preamble_keep_their_names_and_the_library(tmp_path):
    source = c_of(CALLER, given={"nest_3": NEST}, preamble="static int cgra_threads = 3;")
    assert output_of(source, tmp_path) == "-6 7\n"
