/* System calls whose results must be Linux's. The first argument picks a group. */
#include "show.h"

#include <sys/random.h>
#include <sys/resource.h>
#include <termios.h>

static char buffer[3 * PAGE];
static struct stat one, other;

static void append(void) {
  FILE *log = fdopen(open("a", O_WRONLY), "a");
  fputs("new\n", log);
  SHOW(fclose(log));
  SHOW(rename_unless_taken("a", "b"));
  SHOW(rename_unless_taken("a", "fresh"));
}

static void descriptors(void) {
  int file = SHOW(open("a", O_RDWR | O_CLOEXEC | O_NOCTTY)), copy = SHOW(fcntl(file, F_DUPFD, 10));
  SHOW(fcntl(file, F_GETFD));
  SHOW(fcntl(copy, F_GETFD));
  SHOW(fcntl(fcntl(file, F_DUPFD_CLOEXEC, 10), F_GETFD));
  SHOW(fcntl(file, F_DUPFD, -1));
  SHOW(fcntl(file, F_SETFL, O_APPEND | O_WRONLY | O_TRUNC));
  SHOW(fcntl(copy, F_GETFL));
  SHOW(pwrite(copy, "tail", 4, 0));
  SHOW(lseek(file, 0, SEEK_CUR));
  SHOW(fcntl(file, F_SETFL, 0));
  SHOW(lseek(file, 99999, SEEK_SET));
  SHOW(write(file, "", 0));
  SHOW(lseek(copy, 0, SEEK_END));
  SHOW(lseek(file, 1, SEEK_DATA));
  SHOW(lseek(file, 1, SEEK_HOLE));
  SHOW(lseek(file, 99999, SEEK_DATA));
  SHOW(lseek(file, 0, 5));
  SHOW(lseek(1, 0, SEEK_CUR));
  SHOW(dup3(file, file, 0));
  SHOW(dup2(file, -2));
  SHOW(fcntl(dup3(file, 20, O_CLOEXEC), F_GETFD));
  SHOW(write(0, "x", 1));
  SHOW(read(1, buffer, 1));
  SHOW(pread(file, buffer, 1, -1));
  SHOW(pread(file, "constant", 1, 0));
  SHOW(pwrite(file, (char *)(1L << 29), 1, 0));
  SHOW(preadv(file, (struct iovec[]){{buffer, 2}, {buffer + 9, 3}}, 2, 1));
  SHOW(pwritev(file, (struct iovec[]){{buffer, 2}, {buffer + 9, 3}}, 2, 20));
  SHOW(readv(file, NULL, 2000));
  SHOW(fsync(file));
  SHOW(fsync(1));
  SHOW(fsync(77));
  SHOW(ioctl(77, TIOCGWINSZ, buffer));
  SHOW(ioctl(file, TIOCGWINSZ, buffer));
  SHOW(read(open("/dev/zero", O_RDONLY), buffer, 9));
  SHOW(write(open("/dev/full", O_WRONLY), "x", 1));
  SHOW(write(open("/dev/null", O_RDONLY), "x", 1));
  SHOW(lseek(open("/dev/null", O_RDONLY), 5, SEEK_SET));
  SHOW(read(open("/dev/fd/10", O_RDONLY), buffer, 999));
  fflush(stdout);
  SHOW(write(open("/dev/stdout", O_WRONLY), "out\n", 4));
  SHOW(open("/dev/fd/99", O_RDONLY));
}

static void names(void) {
  SHOW(stat("a", &one) | stat("b", &other) || one.st_ino == other.st_ino);
  SHOW(stat("twin", &one) || one.st_ino == other.st_ino && one.st_dev == other.st_dev);
  SHOW(one.st_mtime);
  SHOW(one.st_uid == geteuid() && one.st_gid == getegid());
  SHOW(stat("/dev/null", &one) ?: one.st_mode + one.st_rdev);
  SHOW(access("a", X_OK));
  SHOW(access("a", R_OK | W_OK));
  SHOW(access("a", 8));
  int folder = SHOW(open("folder", O_RDONLY | O_DIRECTORY));
  SHOW(read(folder, buffer, 1));
  SHOW(write(openat(folder, "a", O_WRONLY | O_CREAT, 0600), "inner", 5));
  SHOW(renameat(folder, "c", folder, "d"));
  SHOW(fstatat(folder, "d", &one, 0) ?: one.st_size);
  SHOW(unlinkat(folder, "b", 0));
  SHOW(unlinkat(AT_FDCWD, "a", AT_REMOVEDIR));
  SHOW(openat(1, "a", O_RDONLY));
  SHOW(openat(77, "a", O_RDONLY));
  SHOW(umask(027));
  SHOW(open("masked", O_CREAT | O_WRONLY, 0777));
  SHOW(open("loop", O_RDONLY));
  SHOW(open("", O_RDONLY));
  SHOW(open(NULL, O_RDONLY));
  memset(buffer, 'n', 2 * PAGE);
  SHOW(open(buffer, O_RDONLY));
  SHOW(open(buffer + 2 * PAGE - 300, O_CREAT | O_WRONLY, 0600));
  SHOW(getcwd(buffer, 2) ? 0 : -1);
}

static char *map(char *at, long pages, int protection, int flags, int file, long offset) {
  return mmap(at, pages * PAGE, protection, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, offset);
}

static void mappings(void) {
  char *p = map(0, 8, 3, MAP_PRIVATE, -1, 0), *shared = map(0, 1, 3, MAP_SHARED, -1, 0);
  p[0] = p[PAGE] = *shared = 7;
  SHOW(madvise(p, 1, MADV_DONTNEED) | madvise(shared, 1, MADV_DONTNEED));
  SHOW(100 * p[0] + 10 * p[PAGE] + *shared);
  SHOW(mremap(p, 8 * PAGE, 4 * PAGE, 0) == p);
  SHOW(mremap(p, 4 * PAGE, 6 * PAGE, 0) == p);
  SHOW(mremap(p, PAGE, 2 * PAGE, 0));
  SHOW(munmap(p + 2 * PAGE, PAGE));
  SHOW(munmap(p + 1, PAGE));
  SHOW(munmap(p, 0));
  SHOW(mremap(p + 2 * PAGE, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
  SHOW(mprotect(p, 3 * PAGE, 3));
  SHOW(madvise(p, 3 * PAGE, MADV_WILLNEED));
  SHOW(map(p + PAGE, 1, 3, MAP_PRIVATE | MAP_FIXED_NOREPLACE, -1, 0));
  SHOW(map(p + PAGE, 2, 3, MAP_PRIVATE | MAP_FIXED, -1, 0) == p + PAGE && !p[PAGE]);
  SHOW(map(0, 0, 3, MAP_PRIVATE, -1, 0));
  SHOW(map(0, 1, 3, 0, -1, 0));
  char *twice = map(0, 8, 3, MAP_PRIVATE, -1, 0);
  SHOW(munmap(twice, 3 * PAGE) | munmap(twice, 8 * PAGE));
  SHOW(map(0, 3, 3, MAP_PRIVATE, -1, 0) == map(0, 8, 3, MAP_PRIVATE, -1, 0));
  int file = open("a", O_RDONLY);
  SHOW(mprotect(p + PAGE, 1, PROT_READ));
  SHOW(pread(file, p + PAGE, 4, 0));
  SHOW(pread(file, p + PAGE - 2, 4, 0));
  SHOW(map(0, 1, 3, MAP_SHARED, file, 0));
  SHOW(map(0, 1, 1, MAP_PRIVATE, open("a", O_WRONLY), 0));
  SHOW(map(0, 1, 1, MAP_PRIVATE, 0, 0));
  SHOW(map(0, 1, 1, MAP_PRIVATE, 77, 0));
  SHOW(*map(0, 1, 3, MAP_PRIVATE, open("/dev/zero", O_RDWR), 0));
  char *text = map(0, 1, 3, MAP_PRIVATE, open("long", O_RDONLY), PAGE);
  *text = '!';
  text = mremap(text, PAGE, 3 * PAGE, MREMAP_MAYMOVE);
  SHOW(digest(text, 2 * PAGE));
  SHOW(access(text + 2 * PAGE, F_OK));
  SHOW(madvise(text, PAGE, MADV_DONTNEED) ?: *text);
  SHOW(mprotect(p + 1, 1, PROT_READ));
  char *end = sbrk(100);
  SHOW((char *)sbrk(0) - end);
  SHOW(sbrk(-50) == end + 100 && (end[49] = 1));
  char *block = aligned_alloc(PAGE, 2 * PAGE);
  SHOW(mprotect(block, PAGE, PROT_NONE) ?: pread(file, block, 1, 0));
  SHOW(mprotect(block, PAGE, 3) ?: pread(file, block, 1, 0));
}

static void process(void) {
  struct timespec time;
  SHOW(clock_gettime(99, &time));
  SHOW(nanosleep(&(struct timespec){0, 2000000000}, NULL));
  SHOW(nanosleep(&(struct timespec){-1, 0}, NULL));
  clock_t before = clock();
  SHOW(usleep(200000) ?: clock() - before < CLOCKS_PER_SEC / 10);
  struct rusage usage;
  SHOW(getrusage(7, &usage));
  SHOW(getrusage(RUSAGE_SELF, &usage) ?: usage.ru_maxrss > 0);
  SHOW(getrandom(buffer, 8, 64));
  SHOW(getpid() == getppid());
  SHOW(getuid());
  SHOW(signal(SIGUSR1, SIG_IGN));
  SHOW(raise(SIGUSR1) | raise(SIGCHLD) | kill(getpid(), 0));
  SHOW(signal(SIGUSR1, SIG_DFL));
  SHOW(signal(SIGKILL, SIG_IGN));
  SHOW(kill(getpid(), 99));
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGTERM);
  SHOW(sigprocmask(SIG_BLOCK, &set, NULL) | raise(SIGTERM));
  SHOW(sigemptyset(&set) | sigprocmask(SIG_BLOCK, NULL, &set) ?: sigismember(&set, SIGTERM));
  int word = 1;
  SHOW(syscall(SYS_futex, &word, 128, 0, NULL));
  SHOW(syscall(SYS_futex, &word, 128, 1, &(struct timespec){0, 1000}));
  SHOW(syscall(SYS_futex, &word, 129, 1));
}

static void input(void) {
  SHOW(fstat(0, &one) ?: one.st_mode & S_IFMT);
  SHOW(one.st_size);
  SHOW(isatty(0));
  struct termios settings;
  SHOW(tcgetattr(0, &settings) ?: settings.c_lflag);
  SHOW(lseek(0, 0, SEEK_CUR));
  SHOW(digest(buffer, SHOW(read(0, buffer, 2))));
  SHOW(digest(buffer, SHOW(read(0, buffer, 99))));
  SHOW(pread(0, buffer, 99, 1));
  SHOW(map(0, 1, 1, MAP_PRIVATE, 0, 0) == MAP_FAILED);
  SHOW(read(open("/dev/stdin", O_RDONLY), buffer, 99));
  SHOW(lseek(0, -3, SEEK_END));
}

static const char *any_name(void) {
  static const char *names[] = {"a",    "b",        "twin",     "long", "new",        "newer",
                                "link", "dangling", "folder/c", "a/",   "folder/../a", "none/x",
                                "b/../a", "around/c", "folder/new", "a", "b", "new", "link/", "new/"};
  return names[below(sizeof names / sizeof *names)];
}

static void random_files(void) {
  static const int flags[] = {O_CREAT, O_CREAT, O_EXCL, O_TRUNC, O_APPEND, O_NOFOLLOW, O_CLOEXEC};
  for (int step = 0; step < 300; step++) {
    const char *name = any_name(), *second = any_name();
    int file = 3 + below(5), how = below(3), kind = below(15);
    long size = below(40), offset = below(60) - 3;
    for (int i = below(3); i >= 0; i--) how |= flags[below(7)];
    memset(buffer, 'A' + step % 26, size);
    printf("%s %s %d %o %ld %ld: ", name, second, file, how, size, offset);
    switch (kind) {
    case 0 ... 2: close(file), SHOW(open(name, how, 0640 + step % 8)); break;
    case 3: SHOW(digest(buffer, SHOW(read(file, buffer, size)))); break;
    case 4 ... 5: SHOW(write(file, buffer, size)); break;
    case 6: SHOW(pwrite(file, buffer, size, offset)); break;
    case 7: SHOW(lseek(file, offset - 9, size % 3)); break;
    case 8: SHOW(size % 2 ? ftruncate(file, offset) : truncate(name, offset)); break;
    case 9: SHOW(size % 2 ? rename(name, second) : rename_unless_taken(name, second)); break;
    case 10: SHOW(size % 3 ? access(name, F_OK) : unlink(name)); break;
    case 11: SHOW(dup2(file, 3 + size % 5)); break;
    case 12: SHOW(size % 2 ? fcntl(file, F_SETFL, how) : fcntl(file, F_GETFL)); break;
    default:
      if (!SHOW(size % 2 ? fstat(file, &one) : size % 4 ? stat(name, &one) : lstat(name, &one)))
        printf("%o %ld %ld\n", one.st_mode, (long)one.st_nlink, (long)one.st_size);
    }
  }
}

/* Every page that is live holds its own mark, so two that shared an address would show. */
static void random_mappings(void) {
  struct { char *at; long pages; } live[150] = {0};
  for (int step = 0; step < 500; step++) {
    int slot = below(150);
    long pages = 1 + below(6), kept = live[slot].pages;
    char *at = live[slot].at;
    if (!kept) {
      at = map(0, pages, 3, MAP_PRIVATE, -1, 0);
    } else if (below(2)) {
      at = mremap(at, kept * PAGE, pages * PAGE, MREMAP_MAYMOVE);
    } else {
      long dropped = 1 + below(kept);
      munmap(at, dropped * PAGE);
      at += dropped * PAGE, pages = kept - dropped;
    }
    for (long page = 0; page < pages; page++) {
      printf("%d ", at[page * PAGE]);
      at[page * PAGE] = step % 100;
    }
    live[slot].at = at, live[slot].pages = pages;
  }
}

int main(int count, char **words) {
  setvbuf(stdout, NULL, _IOFBF, 0);
  state = count > 2 ? atoi(words[2]) : 0;
#define GROUP(name) if (!strcmp(words[1], #name)) name();
  GROUP(append) GROUP(descriptors) GROUP(names) GROUP(mappings) GROUP(process) GROUP(input)
  GROUP(random_files) GROUP(random_mappings)
}
