#pragma once
#include <features.h>

#pragma push_macro("HUGE")
#pragma push_macro("MAXFLOAT")
#pragma push_macro("pow10")
#pragma push_macro("pow10f")
#pragma push_macro("pow10l")
#undef pow10
#define pow10 __musl_pow10
#undef pow10f
#define pow10f __musl_pow10f
#undef pow10l
#define pow10l __musl_pow10l
#include_next <math.h>
#pragma pop_macro("HUGE")
#pragma pop_macro("MAXFLOAT")
#pragma pop_macro("pow10")
#pragma pop_macro("pow10f")
#pragma pop_macro("pow10l")

#ifdef __cplusplus
#include <stdlib.h>
#elif __STDC_VERSION__ < 199901L
/* musl's versions have long long constants, which -std=c89 -pedantic objects to. */
#undef isinf
#undef isnan
#undef isnormal
#undef isfinite
#define isinf(x) __builtin_isinf(x)
#define isnan(x) __builtin_isnan(x)
#define isnormal(x) __builtin_isnormal(x)
#define isfinite(x) __builtin_isfinite(x)
#endif

#if defined _XOPEN_SOURCE && !defined MAXFLOAT
#define MAXFLOAT __FLT_MAX__
#endif

#ifdef _DEFAULT_SOURCE
__BEGIN_DECLS
double gamma(double);
float gammaf(float);
int isinff(float), isinfl(long double), isnanf(float), isnanl(long double), finitel(long double);
__END_DECLS
#endif

#ifdef _GNU_SOURCE
#define M_El 2.71828182845904523536028747135266249776L
#define M_Ef 2.718281828459f
#define M_LOG2El 1.44269504088896340735992468100189213743L
#define M_LOG2Ef 1.442695040889f
#define M_LOG10El 0.43429448190325182765112891891660508229L
#define M_LOG10Ef 0.434294481903f
#define M_LN2l 0.69314718055994530941723212145817656808L
#define M_LN2f 0.693147180560f
#define M_LN10l 2.30258509299404568401799145468436420760L
#define M_LN10f 2.302585092994f
#define M_PIl 3.14159265358979323846264338327950288420L
#define M_PIf 3.141592653590f
#define M_PI_2l 1.57079632679489661923132169163975144210L
#define M_PI_2f 1.570796326795f
#define M_PI_4l 0.78539816339744830961566084581987572105L
#define M_PI_4f 0.785398163397f
#define M_1_PIl 0.31830988618379067153776752674502872407L
#define M_1_PIf 0.318309886184f
#define M_2_PIl 0.63661977236758134307553505349005744814L
#define M_2_PIf 0.636619772368f
#define M_2_SQRTPIl 1.12837916709551257389615890312154517169L
#define M_2_SQRTPIf 1.128379167096f
#define M_SQRT2l 1.41421356237309504880168872420969807857L
#define M_SQRT2f 1.414213562373f
#define M_SQRT1_2l 0.70710678118654752440084436210484903928L
#define M_SQRT1_2f 0.707106781187f
#endif
