#include <math.h>
#include <stdint.h>

static const float tone[3] = {1.2f, 1.0f, 0.8f};

void vignette(const uint8_t in[][GLOBAL0][4], uint8_t out[][GLOBAL0][4], float falloff) {
  for (int y = 0; y < GLOBAL1; y++)
    for (int x = 0; x < GLOBAL0; x++) {
      float u = (float)x / GLOBAL0 - 0.5f, v = (float)y / GLOBAL1 - 0.5f;
      const uint8_t *pixel = in[y][x];
      float grey = pixel[2] * 0.299f + pixel[1] * 0.587f + pixel[0] * 0.114f;
      float faded = grey * expf(-falloff * u * u) * expf(-falloff * v * v);
      for (int c = 0; c < 3; c++) out[y][x][c] = fminf(faded * tone[c], 255.0f);
      out[y][x][3] = pixel[3];
    }
}
