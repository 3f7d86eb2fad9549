/* It needs no library, so glibc's own serves, which ziglang carries beside musl's. */
#include <../generic-glibc/sys/queue.h>
