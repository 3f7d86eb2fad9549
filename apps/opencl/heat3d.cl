// One step of diffusion in the interior of a cube, launched with an offset of 1.
__kernel void heat3d(__global const float *in, __global float *out, int n, float rate)
{
    int at = (get_global_id(2) * n + get_global_id(1)) * n + get_global_id(0);
    float around = in[at - 1] + in[at + 1] + in[at - n] + in[at + n] + in[at - n * n] + in[at + n * n];
    out[at] = mad(rate, around - 6.0f * in[at], in[at]);
}
