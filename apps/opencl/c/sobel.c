#include <stdint.h>
#include <stdlib.h>

void sobel(const uint8_t in[][WIDTH][4], uint8_t out[][WIDTH]) {
  for (int y = 1; y < HEIGHT - 1; y++)
    for (int x = 1; x < WIDTH - 1; x++) {
      int strongest = 0;
      for (int c = 0; c < 3; c++) {
        int nw = in[y - 1][x - 1][c], n = in[y - 1][x][c], ne = in[y - 1][x + 1][c];
        int w = in[y][x - 1][c], e = in[y][x + 1][c];
        int sw = in[y + 1][x - 1][c], s = in[y + 1][x][c], se = in[y + 1][x + 1][c];
        int across = ne + 2 * e + se - nw - 2 * w - sw, down = sw + 2 * s + se - nw - 2 * n - ne;
        int strength = abs(across) + abs(down);
        if (strength > strongest) strongest = strength;
      }
      out[y][x] = strongest / 2 > 255 ? 255 : strongest / 2;
    }
}
