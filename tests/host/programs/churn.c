/* Random allocations, resizings and overlapping moves. Any slip changes the digest. */
#include "../../../apps/workloads/workload.h"

int main(void) {
  static unsigned char *blocks[64];
  static size_t sizes[64];
  uint64_t digest = 0;
  for (int step = 0; step < 1500; step++) {
    int at = rand_int(0, 63), action = rand_int(0, 4);
    size_t limit = 1 << rand_int(1, 14), size = 1 + rand32() % limit, kept = 0;
    for (size_t i = 0; i < sizes[at]; i++) digest = digest * 31 + blocks[at][i];
    if (action == 0) {
      blocks[at] = realloc(blocks[at], size);
      kept = size < sizes[at] ? size : sizes[at];
    } else {
      free(blocks[at]);
      size_t alignment = action == 2 ? 8 << rand_int(0, 10) : 16;
      if (action == 1) blocks[at] = calloc(kept = size, 1);
      else if (action > 2) blocks[at] = malloc(size);
      else if (posix_memalign((void **)&blocks[at], alignment, size)) return 1;
      digest += (uintptr_t)blocks[at] % alignment;
    }
    sizes[at] = size;
    memset(blocks[at] + kept, step, size - kept);
    for (size_t i = 0; i < size; i += 7) blocks[at][i] += i;
    size_t length = rand32() % size, from = rand32() % (size - length), to = rand32() % (size - length);
    memmove(blocks[at] + to, blocks[at] + from, length);
  }
  printf("%llx\n", (unsigned long long)digest);
}
