/* One nest for each way of using the chip. It needs little of the C library, to stay small. */
long write(int, const void *, unsigned long);

#define N 24
float a[N][N], b[N][N], product[N][N];
unsigned char text[1500];
int counts[64], next[256];

__attribute__((noinline)) void scale(int n, int factor, int *values) {
  for (int i = 0; i < n; i++) values[i] = values[i] * factor / (i + 1);
}

__attribute__((noinline)) static void multiply(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      for (int k = 0; k < N; k++) product[i][j] += a[i][k] * b[k][j];
}

__attribute__((noinline)) static unsigned chase(int at) {
  unsigned hash = 1;
  for (; at; at = next[at]) hash = hash * 31 + at;
  return hash;
}

int main(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) a[i][j] = i - j, b[i][j] = (i * j & 7) * 0.25f;
  for (int i = 0; i < 1500; i++) text[i] = i * i >> 3;
  for (int i = 0; i < 256; i++) next[i] = (5 * i + 3) & 255;
  for (int i = 0; i < 1500; i++) counts[text[i] & 63]++;
  multiply();
  scale(64, 1000, counts);
  unsigned sum = chase(3);
  for (int i = 0; i < 64; i++) sum = sum * 7 + counts[i] + (int)product[i % N][i / 3];
  char digits[9] = {[8] = '\n'};
  for (int i = 0; i < 8; i++) digits[i] = "0123456789abcdef"[sum >> 4 * (7 - i) & 15];
  write(1, digits, sizeof digits);
}
