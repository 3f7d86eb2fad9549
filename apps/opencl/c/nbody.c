#include <math.h>

void nbody(const float position[][4], float velocity[][4], float next[][4], float dt,
           float softening) {
  for (int i = 0; i < N; i++) {
    float acceleration[3] = {0};
    for (int j = 0; j < N; j++) {
      float d[3];
      for (int c = 0; c < 3; c++) d[c] = position[j][c] - position[i][c];
      float inverse = 1.0f / sqrtf(d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + softening);
      float pull = position[j][3] * inverse * inverse * inverse;
      for (int c = 0; c < 3; c++) acceleration[c] += pull * d[c];
    }
    for (int c = 0; c < 3; c++) {
      velocity[i][c] += dt * acceleration[c];
      next[i][c] = position[i][c] + dt * velocity[i][c];
    }
    next[i][3] = position[i][3];
  }
}
