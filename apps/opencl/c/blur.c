#include <stdint.h>

static const int weights[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};

void blur(const uint8_t in[][GLOBAL0][4], uint8_t out[][GLOBAL0][4]) {
  for (int y = 0; y < GLOBAL1; y++)
    for (int x = 0; x < GLOBAL0; x++) {
      if (x == 0 || x == GLOBAL0 - 1 || y == 0 || y == GLOBAL1 - 1) {
        for (int c = 0; c < 4; c++) out[y][x][c] = in[y][x][c];
        continue;
      }
      for (int c = 0; c < 3; c++) {
        int sum = 8;
        for (int dy = -1; dy <= 1; dy++)
          for (int dx = -1; dx <= 1; dx++) sum += weights[dy + 1][dx + 1] * in[y + dy][x + dx][c];
        out[y][x][c] = sum >> 4;
      }
      out[y][x][3] = in[y][x][3];
    }
}
