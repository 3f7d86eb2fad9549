#include <float.h>

void kmeans(const float points[][FEATURES], const float centres[][FEATURES], int *nearest) {
  for (int point = 0; point < COUNT; point++) {
    float least = FLT_MAX;
    int index = 0;
    for (int c = 0; c < CLUSTERS; c++) {
      float distance = 0.0f;
      for (int f = 0; f < FEATURES; f++) {
        float d = points[point][f] - centres[c][f];
        distance += d * d;
      }
      if (distance < least) {
        least = distance;
        index = c;
      }
    }
    nearest[point] = index;
  }
}
