/* A speech codec's quantiser: A-law companding by segment, with a dead zone on each side. */
#include "../workloads/workload.h"

KERNEL void kernel(int n, int up_gain, int down_gain, const int16_t *speech, uint8_t *code) {
  for (int i = 0; i < n; i++) {
    int sample = speech[i], level, sign;
    if (sample >= 0) {
      level = (sample * up_gain + 64) >> 10;
      sign = 0xd5;
    } else {
      level = (~sample * down_gain + 64) >> 10;
      sign = 0x55;
    }
    int word;
    if (level < 64) word = level >> 1;
    else if (level < 256) word = 32 + ((level - 64) * 43 >> 8);
    else if (level < 1024) word = 64 + ((level - 256) * 11 >> 8);
    else word = 97 + ((level - 1024) * 5 >> 9);
    code[i] = word ^ sign;
  }
}

int main(void) {
  int n = 40000;
  int16_t *speech = NEW(int16_t, n);
  uint8_t *code = NEW(uint8_t, n);
  FILL(speech, n, rand_int(-32768, 32767) >> rand_int(0, 7));
  kernel(n, 126, 121, speech, code);
  PRINT_DIGEST(code, n);
}
