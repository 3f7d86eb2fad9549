typedef struct { short low, high; } range;

static const range limits = {-50, 900};
int data[96];

__attribute__((noinline)) int scale(int n, int factor, int *values, const range *within) {
  int clipped = 0;
  for (int i = 0; i < n; i++) {
    int scaled = values[i] * factor;
    clipped += scaled > within->high;
    values[i] = scaled > within->high ? within->high : scaled;
  }
  return clipped;
}

int main(void) {
  for (int i = 0; i < 96; i++) data[i] = i;
  return scale(96, 11, data, &limits);
}
