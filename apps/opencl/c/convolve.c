void convolve(const float in[][IN_WIDTH], const float filter[][FILTER_WIDTH], float out[][GLOBAL0]) {
  for (int y = 0; y < GLOBAL1; y++)
    for (int x = 0; x < GLOBAL0; x++) {
      float sum = 0.0f;
      for (int r = 0; r < FILTER_WIDTH; r++)
        for (int c = 0; c < FILTER_WIDTH; c++) sum += filter[r][c] * in[y + r][x + c];
      out[y][x] = sum;
    }
}
