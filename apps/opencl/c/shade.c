#include <math.h>

static float dot3(const float *a, const float *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
static float dot4(const float *a, const float *b) { return dot3(a, b) + a[3] * b[3]; }

static void normalise(float *v) {
  float scale = 1.0f / sqrtf(dot3(v, v));
  for (int c = 0; c < 3; c++) v[c] *= scale;
}

void shade(const float vertices[][4], const float normals[][4], const float matrix[4][4],
           const float light[4], float out[][4]) {
  for (int i = 0; i < GLOBAL0; i++) {
    float position[3], normal[3], to_light[3];
    for (int c = 0; c < 3; c++) {
      position[c] = dot4(matrix[c], vertices[i]);
      normal[c] = dot4(matrix[c], normals[i]);
      to_light[c] = light[c] - position[c];
    }
    normalise(normal);
    normalise(to_light);
    for (int c = 0; c < 3; c++) out[i][c] = position[c];
    out[i][3] = fminf(fmaxf(dot3(normal, to_light), 0.1f), 1.0f) * light[3];
  }
}
