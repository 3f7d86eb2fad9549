// The steps that each point takes to escape.
#pragma OPENCL FP_CONTRACT OFF

__kernel void mandelbrot(__global int *steps, float2 corner, float pitch, int limit)
{
    int x = get_global_id(0), y = get_global_id(1), n = 0;
    float2 c = corner + pitch * (float2)(x, y), z = 0.0f;
    while (n < limit && z.x * z.x + z.y * z.y < 4.0f) {
        z = (float2)(z.x * z.x - z.y * z.y, 2.0f * z.x * z.y) + c;
        n++;
    }
    steps[y * get_global_size(0) + x] = n;
}
