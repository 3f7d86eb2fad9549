/* What Linux does and the host cannot, and what ends a program on both. A number picks the case. */
#include "show.h"

#include <sys/file.h>

static void handle(int signal) {}

int main(int count, char **words) {
  int file = open("a", O_RDWR);
  char *volatile page = mmap(0, PAGE, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigset_t all;
  sigfillset(&all);
  switch (atoi(words[1])) {
  case 0:
    SHOW(mmap(0, PAGE, 3, MAP_SHARED, file, 0));
    page = mmap(0, PAGE, 1, MAP_SHARED, file, 0);
    SHOW(mprotect(page, PAGE, 3));
    SHOW(write(file, "x", 1));
    SHOW(open("a", O_WRONLY | O_TRUNC));
    SHOW(mmap((void *)(1L << 40), PAGE, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    SHOW((page = malloc(1900L << 20)) ? 0 : -1);
    SHOW(madvise(0, PAGE, MADV_REMOVE));
    SHOW(fcntl(file, F_SETLK, &(struct flock){F_WRLCK}));
    SHOW(fcntl(file, F_SETOWN, 1));
    SHOW(ioctl(file, FIOCLEX));
    SHOW(open("a", O_PATH));
    SHOW(syscall(SYS_renameat2, AT_FDCWD, "a", AT_FDCWD, "b", 2));
    SHOW(rename("folder", "elsewhere"));
    SHOW(rmdir("folder"));
    SHOW(unlink("/dev/null"));
    SHOW(open("/proc/self/status", O_RDONLY));
    SHOW(pwrite(open("b", O_WRONLY), "x", 1, 1L << 32));
    SHOW(kill(1, 0));
    SHOW(chmod("a", 0));
    break;
  case 1: munmap(page, PAGE); return *page;
  case 2: mprotect(page, PAGE, PROT_READ); return *page = 1;
  case 3: page = mmap(0, 2 * PAGE, 1, MAP_PRIVATE, file, 0); return page[PAGE];
  case 4: signal(SIGUSR1, handle), raise(SIGUSR1); break;
  case 5: sigprocmask(SIG_BLOCK, &all, 0), raise(SIGTERM), sigprocmask(SIG_UNBLOCK, &all, 0); break;
  case 6:
    for (int i = 0; i < 9999; i++)
      if (mmap(0, PAGE, i % 2 ? 1 : 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) return errno;
    break;
  case 7:
    write(open("a", O_WRONLY | O_APPEND), "ours\n", 5);
    write(open("new", O_WRONLY | O_APPEND | O_CREAT, 0644), "ours\n", 5);
    write(open("folder/new", O_WRONLY | O_CREAT | O_EXCL, 0644), "ours\n", 5);
    unlink("b");
    puts("written");
    break;
  case 8: {
    char text[99];
    write(open(words[3], O_WRONLY), text, read(open(words[2], O_RDONLY), text, sizeof text));
  }
  }
  return 0;
}
