#ifndef N
#define N 512
#endif

int a[N], b[N], c[N];

void kernel(void) {
  for (int i = 0; i < N; i++) {
    int product = a[i] * b[i];
    c[i] = (product ^ 85) + 3;
  }
}

int main(void) {
  for (int i = 0; i < N; i++) a[i] = i, b[i] = 7 - i;
  kernel();
}
