#include <stdint.h>

static const int weights[5] = {1, 4, 6, 4, 1};

static int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }

void gaussian(const uint8_t in[][WIDTH][4], uint8_t out[][WIDTH][4]) {
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      unsigned sum[4] = {0};
      for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++) {
          const uint8_t *pixel = in[clamp(y + dy, 0, HEIGHT - 1)][clamp(x + dx, 0, WIDTH - 1)];
          for (int c = 0; c < 4; c++) sum[c] += weights[dy + 2] * weights[dx + 2] * pixel[c];
        }
      for (int c = 0; c < 4; c++) out[y][x][c] = sum[c] >> 8;
    }
}
