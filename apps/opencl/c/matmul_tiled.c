#define TILE 16

void matmul_tiled(const float a[N][N], const float b[N][N], float c[N][N]) {
  for (int top = 0; top < N; top += TILE)
    for (int left = 0; left < N; left += TILE)
      for (int t = 0; t < N; t += TILE)
        for (int row = top; row < top + TILE; row++)
          for (int column = left; column < left + TILE; column++) {
            float sum = t ? c[row][column] : 0.0f;
            for (int k = 0; k < TILE; k++) sum += a[row][t + k] * b[t + k][column];
            c[row][column] = sum;
          }
}
