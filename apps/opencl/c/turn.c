#include <math.h>
#include <stdint.h>

void turn(const uint32_t in[][WIDTH], uint32_t out[][WIDTH], float sine, float cosine) {
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      float dx = x - WIDTH / 2, dy = y - HEIGHT / 2;
      int column = (int)rintf(dx * cosine + dy * sine) + WIDTH / 2;
      int row = (int)rintf(dy * cosine - dx * sine) + HEIGHT / 2;
      int inside = column >= 0 && column < WIDTH && row >= 0 && row < HEIGHT;
      out[y][x] = inside ? in[row][column] : 0xff000000;
    }
}
