void heat3d(const float in[][N][N], float out[][N][N], float rate) {
  for (int z = 1; z < N - 1; z++)
    for (int y = 1; y < N - 1; y++)
      for (int x = 1; x < N - 1; x++) {
        float around = in[z][y][x - 1] + in[z][y][x + 1] + in[z][y - 1][x] + in[z][y + 1][x]
                     + in[z - 1][y][x] + in[z + 1][y][x];
        out[z][y][x] = rate * (around - 6.0f * in[z][y][x]) + in[z][y][x];
      }
}
