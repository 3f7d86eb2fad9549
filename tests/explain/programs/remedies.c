/* A loop that is slow as written, and with -DMENDED as its remedy would have it. */
enum { N = 4096 };
float x[N];

__attribute__((noinline)) float total(int n, const float *v) {
#ifdef MENDED
#pragma clang fp reassociate(on)
#endif
  float sum = 0;
  for (int i = 0; i < n; i++) sum += v[i];
  return sum;
}

__attribute__((noinline)) int kernel(int n) { return total(n, x) < 0; }

int main(int argc, char **argv) { return kernel(N / argc); }
