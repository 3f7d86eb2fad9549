/* Colour conversion by sector: the hue of each RGB pixel, in degrees. */
#include "../workloads/workload.h"

KERNEL void kernel(int n, const uint8_t (*rgb)[3], int16_t *hue) {
  for (int i = 0; i < n; i++) {
    int r = rgb[i][0], g = rgb[i][1], b = rgb[i][2], degrees;
    if (r >= g && r >= b) degrees = 360 + 60 * (g - b) / (r - (g < b ? g : b) + 1);
    else if (g >= b) degrees = 120 + 60 * (b - r) / (g - (b < r ? b : r) + 1);
    else degrees = 240 + 60 * (r - g) / (b - (r < g ? r : g) + 1);
    hue[i] = degrees >= 360 ? degrees - 360 : degrees;
  }
}

int main(void) {
  int n = 30000;
  uint8_t *rgb = NEW(uint8_t, 3 * n);
  int16_t *hue = NEW(int16_t, n);
  FILL(rgb, 3 * n, rand_int(0, 255));
  kernel(n, (const uint8_t (*)[3])rgb, hue);
  PRINT_DIGEST(hue, n);
}
