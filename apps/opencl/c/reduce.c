void reduce(const float *in, float *sums) {
  for (int group = 0; group < N / LOCAL0; group++) {
    float partial[LOCAL0];
    for (int i = 0; i < LOCAL0; i++) partial[i] = in[group * LOCAL0 + i];
    for (int stride = LOCAL0 / 2; stride > 0; stride /= 2)
      for (int i = 0; i < stride; i++) partial[i] += partial[i + stride];
    sums[group] = partial[0];
  }
}
