void matmul(const float a[M][K], const float b[K][N], float c[M][N]) {
  for (int row = 0; row < M; row++)
    for (int column = 0; column < N; column++) {
      float sum = 0.0f;
      for (int i = 0; i < K; i++) sum += a[row][i] * b[i][column];
      c[row][column] = sum;
    }
}
