void scan(const int in[][LOCAL0], int out[][LOCAL0]) {
  for (int group = 0; group < GLOBAL0 / LOCAL0; group++) {
    int *sums = out[group];
    for (int i = 0; i < LOCAL0; i++) sums[i] = in[group][i];
    for (int offset = 1; offset < LOCAL0; offset *= 2)
      for (int i = LOCAL0 - 1; i >= offset; i--) sums[i] += sums[i - offset];
  }
}
