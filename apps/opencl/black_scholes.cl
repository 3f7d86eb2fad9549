// The prices of European options, with Abramowitz and Stegun's normal distribution.
float normal(float d)
{
    float k = 1.0f / (1.0f + 0.2316419f * fabs(d));
    float series = k * (0.31938153f + k * (-0.356563782f
                 + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * exp(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

__kernel void black_scholes(__global const float *price, __global const float *strike,
                            __global const float *years, __global float2 *call_and_put,
                            float rate, float volatility)
{
    int i = get_global_id(0);
    float s = price[i], x = strike[i], t = years[i], spread = volatility * sqrt(t);
    float d1 = (log(s / x) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float n1 = normal(d1), n2 = normal(d1 - spread), discounted = x * exp(-rate * t);
    call_and_put[i] = (float2)(s * n1 - discounted * n2, discounted * (1.0f - n2) - s * (1.0f - n1));
}
