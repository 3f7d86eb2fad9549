#include <math.h>

static inline float normal(float d) {
  float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
  float series = k * (0.31938153f + k * (-0.356563782f
               + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
  float tail = 0.39894228f * expf(-0.5f * d * d) * series;
  return d > 0.0f ? 1.0f - tail : tail;
}

void black_scholes(const float *price, const float *strike, const float *years,
                   float *call_and_put, float rate, float volatility) {
  for (int i = 0; i < GLOBAL0; i++) {
    float s = price[i], x = strike[i], t = years[i], spread = volatility * sqrtf(t);
    float d1 = (logf(s / x) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float n1 = normal(d1), n2 = normal(d1 - spread), discounted = x * expf(-rate * t);
    call_and_put[2 * i] = s * n1 - discounted * n2;
    call_and_put[2 * i + 1] = discounted * (1.0f - n2) - s * (1.0f - n1);
  }
}
