// A 5 by 5 Gaussian blur of an RGBA image, whose edge is repeated outwards.
__constant uchar weights[5] = {1, 4, 6, 4, 1};

__kernel void gaussian(__global const uchar4 *in, __global uchar4 *out, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height)
        return;
    uint4 sum = 0;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++) {
            int column = clamp(x + dx, 0, width - 1), row = clamp(y + dy, 0, height - 1);
            uint weight = weights[dy + 2] * weights[dx + 2];
            sum += weight * convert_uint4(in[row * width + column]);
        }
    out[y * width + x] = convert_uchar4(sum >> 8);
}
