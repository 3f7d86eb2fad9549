void transpose(const float in[HEIGHT][WIDTH], float out[WIDTH][HEIGHT]) {
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) out[x][y] = in[y][x];
}
