#include <stdint.h>

void histogram(const uint8_t *data, uint32_t *bins) {
  for (int i = 0; i < GLOBAL0; i++) bins[data[i]]++;
}
