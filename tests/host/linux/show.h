/* Each call prints its text, its result and its error, for comparison with a native run. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096L
#define SHOW(call) show(#call, (errno = 0, (long)(call)))

static long show(const char *text, long result) {
  printf("%s = %ld, errno %d\n", text, result, result < 0 ? errno : 0);
  return result;
}

static unsigned long state;

static long below(long limit) {
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 33) % limit;
}

static long digest(const char *bytes, long count) {
  unsigned sum = 0;
  for (long i = 0; i < count; i++) sum = sum * 31 + (unsigned char)bytes[i];
  return sum;
}

static int rename_unless_taken(const char *old, const char *new) {
  return syscall(SYS_renameat2, AT_FDCWD, old, AT_FDCWD, new, 1);
}
