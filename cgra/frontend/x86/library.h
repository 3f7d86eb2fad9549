/* The functions that a program may import from the C and C++ libraries. Only their types are read. */
#include <argp.h>
#include <arpa/inet.h>
#include <assert.h>
#include <complex.h>
#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <error.h>
#include <execinfo.h>
#include <fcntl.h>
#include <fenv.h>
#include <fnmatch.h>
#include <fts.h>
#include <ftw.h>
#include <getopt.h>
#include <glob.h>
#include <grp.h>
#include <iconv.h>
#include <inttypes.h>
#include <langinfo.h>
#include <libintl.h>
#include <locale.h>
#include <malloc.h>
#include <math.h>
#include <mntent.h>
#include <netdb.h>
#include <obstack.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <regex.h>
#include <sched.h>
#include <search.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <syslog.h>
#include <termios.h>
#include <threads.h>
#include <time.h>
#include <uchar.h>
#include <unistd.h>
#include <utime.h>
#include <utmpx.h>
#include <wchar.h>
#include <wctype.h>

/* _FORTIFY_SOURCE. */
#undef __USE_FORTIFY_LEVEL
#define __USE_FORTIFY_LEVEL 2
#include <bits/select-decl.h>
#include <bits/stdio2-decl.h>
#include <bits/syslog-decl.h>
#include <bits/unistd-decl.h>
#include <bits/wchar2-decl.h>
void *__memcpy_chk(void *, const void *, size_t, size_t), *__memset_chk(void *, int, size_t, size_t);
char *__strcpy_chk(char *, const char *, size_t), *__strncpy_chk(char *, const char *, size_t, size_t);
typeof(__memcpy_chk) __memmove_chk, __mempcpy_chk;
typeof(__strcpy_chk) __strcat_chk, __stpcpy_chk;
typeof(__strncpy_chk) __strncat_chk, __stpncpy_chk;
void __explicit_bzero_chk(void *, size_t, size_t), __stack_chk_fail(void);
char *__realpath_chk(const char *, char *, size_t);
int __open_2(const char *, int), __open64_2(const char *, int);
int __openat_2(int, const char *, int), __openat64_2(int, const char *, int);
typeof(longjmp) __longjmp_chk;

/* What other releases of the headers, and compilers, turn calls into. */
int __xstat(int, const char *, void *), __fxstat(int, int, void *);
typeof(__xstat) __lxstat, __xstat64, __lxstat64;
typeof(__fxstat) __fxstat64;
int __xpg_strerror_r(int, char *, size_t), __cxa_atexit(void (*)(void *), void *, void *);
typeof(getc) _IO_getc;
typeof(putc) _IO_putc;
int __popcountdi2(unsigned long);
float __powisf2(float, int);
double __powidf2(double, int);
double complex __muldc3(double, double, double, double), __divdc3(double, double, double, double);
__int128 __divti3(__int128, __int128);
typeof(__divti3) __modti3, __udivti3, __umodti3;

/* C++: new and delete, and the language's runtime. */
void *_Znwm(size_t), *_Znam(size_t);
void *_ZnwmSt11align_val_t(size_t, size_t), *_ZnamSt11align_val_t(size_t, size_t);
void *_ZnwmRKSt9nothrow_t(size_t, void *), *_ZnamRKSt9nothrow_t(size_t, void *);
void _ZdlPv(void *), _ZdaPv(void *), _ZdlPvm(void *, size_t), _ZdaPvm(void *, size_t);
void _ZdlPvRKSt9nothrow_t(void *, void *), _ZdaPvRKSt9nothrow_t(void *, void *);
void _ZdlPvSt11align_val_t(void *, size_t), _ZdaPvSt11align_val_t(void *, size_t);
void _ZdlPvmSt11align_val_t(void *, size_t, size_t), _ZdaPvmSt11align_val_t(void *, size_t, size_t);
int __cxa_guard_acquire(void *);
void __cxa_guard_release(void *), __cxa_guard_abort(void *), __cxa_pure_virtual(void);
void *__cxa_allocate_exception(size_t), __cxa_free_exception(void *);
void __cxa_throw(void *, void *, void *), __cxa_rethrow(void), _Unwind_Resume(void *);
void *__cxa_begin_catch(void *), *__cxa_get_exception_ptr(void *), __cxa_end_catch(void);
void __cxa_throw_bad_array_new_length(void), __cxa_bad_cast(void), __cxa_bad_typeid(void);
void *__dynamic_cast(void *, void *, void *, long), _ZSt9terminatev(void);
void _ZNSt9exceptionD1Ev(void *), _ZNSt9exceptionD2Ev(void *);
void _ZNSt13runtime_errorC1EPKc(void *, const char *), _ZNSt13runtime_errorD1Ev(void *);
void _ZNSt11logic_errorC1EPKc(void *, const char *), _ZNSt11logic_errorD1Ev(void *);

/* What the simulated host has of libstdc++. Natively, the rest of it needs no types. */
void _ZSt20__throw_length_errorPKc(char *), _ZSt19__throw_logic_errorPKc(char *);
void _ZSt24__throw_invalid_argumentPKc(char *), _ZSt24__throw_out_of_range_fmtPKcz(char *, ...);
void _ZSt17__throw_bad_allocv(void), _ZSt28__throw_bad_array_new_lengthv(void);
void _ZSt25__throw_bad_function_callv(void), _ZSt16__throw_bad_castv(void);
long _ZNSt6chrono3_V212system_clock3nowEv(void), _ZNSt6chrono3_V212steady_clock3nowEv(void);
void _ZNSt8ios_base4InitC1Ev(void *), _ZNSt8ios_base4InitD1Ev(void *);
void _ZNKSt5ctypeIcE13_M_widen_initEv(void *);
bool _ZNSt8ios_base15sync_with_stdioEb(bool);
void _ZNSt9basic_iosIcSt11char_traitsIcEE5clearESt12_Ios_Iostate(void *, int);
void *_ZSt16__ostream_insertIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_PKS3_l(void *, char *, long);
void *_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc(void *, char *);
void *_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_c(void *, char);
void *_ZNSo3putEc(void *, char), *_ZNSo5flushEv(void *);
void *_ZSt5flushIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_(void *);
void *_ZSt4endlIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_(void *);
void *_ZNSolsEPFRSoS_E(void *, void *), *_ZNSolsEPFRSt8ios_baseS0_E(void *, void *);
void *_ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St5_Setw(void *, int);
void *_ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St13_Setprecision(void *, int);
void *_ZStlsIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_St8_SetfillIS3_E(void *, char);
#define PRINTS(code, type) void *_ZNSolsE##code(void *, type), *_ZNSo9_M_insertI##code##EERSoT_(void *, type);
PRINTS(b, bool)
PRINTS(s, short)
PRINTS(t, unsigned short)
PRINTS(i, int)
PRINTS(j, unsigned)
PRINTS(l, long)
PRINTS(m, long)
PRINTS(x, long)
PRINTS(y, long)
PRINTS(f, float)
PRINTS(d, double)
