#include <math.h>

void cosine(const float queries[][FEATURES], const float documents[][FEATURES],
            float similarity[][GLOBAL0]) {
  for (int q = 0; q < GLOBAL1; q++)
    for (int d = 0; d < GLOBAL0; d++) {
      float product = 0.0f, query_norm = 0.0f, document_norm = 0.0f;
      for (int f = 0; f < FEATURES; f++) {
        float a = queries[q][f], b = documents[d][f];
        product += a * b;
        query_norm += a * a;
        document_norm += b * b;
      }
      similarity[q][d] = product / sqrtf(query_norm) / sqrtf(document_norm);
    }
}
