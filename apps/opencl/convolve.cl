// A square filter over an image that is larger than the output by the filter's reach.
__kernel void convolve(__global const float *in, __constant float *filter, __global float *out,
                       int in_width, int filter_width)
{
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0.0f;
    for (int r = 0; r < filter_width; r++)
        for (int c = 0; c < filter_width; c++)
            sum += filter[r * filter_width + c] * in[(y + r) * in_width + x + c];
    out[y * get_global_size(0) + x] = sum;
}
