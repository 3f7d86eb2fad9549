void saxpy(float a, const float *x, float *y) {
  for (int i = 0; i < N; i++) y[i] = a * x[i] + y[i];
}
