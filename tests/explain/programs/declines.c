/* Nests that decline launches, each for reasons that are known from the calls in `kernel`. */
#include <stdio.h>
#define APART __attribute__((noinline))
enum { N = 2000 };
typedef struct { int count; int *from, *to; } Job;
typedef struct { int height, width; int *pixel; } Image;
int a[4 * N], b[4 * N];

APART void smooth(int n, const int *in, int *out) {
  for (int i = 0; i < n; i++) out[i] = in[i] + in[i + 1];
}

APART void copy(const Job *job, int n) {
  for (int i = 0; i < n; i++) job->to[i] = job->from[i] * 3 + job->from[i + 2];
}

Job shared;
APART void resume(int n) {
  for (int i = 0; i < n; i++) shared.to[i] = shared.from[i] - shared.from[i + 2];
}

APART void brighten(Image image) {
  for (int i = 0; i < image.height * image.width; i++) image.pixel[i] = image.pixel[i] * 5 + 1;
}

APART void pairs(int n, int step, char *to) {
  for (int i = 0; i < n; i++, to += step) to[0] = i * 3, to[1] = i * 5, to[2] = i * 7;
}

APART void kernel(int n) {
  smooth(n, a, b), smooth(n, b, a);
  smooth(n, a, a + 5), smooth(n, b, b + 5), smooth(n, a + 9, a);
  smooth(n / 1000, a, b);
  copy(&(Job){n, a, b}, n), copy(&(Job){n, a, a + 1}, n);
  shared = (Job){n, b, b + 1}, resume(n);
  brighten((Image){n / 50, 50, a});
  pairs(n, 3, (char *)b), pairs(n, n / 1000, (char *)b);
}

int main(int argc, char **argv) {
  for (int i = 0; i < 4 * N; i++) a[i] = b[i] = i % 7;
  smooth(argc, a, b);  // not measured
  kernel(N * argc);
  printf("%d %d\n", a[17], b[17]);
}
