// A 3 by 3 binomial blur of an RGBA image. The border and the alpha channel stay as they are.
__constant int weights[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};

__kernel void blur(__global const uchar4 *in, __global uchar4 *out)
{
    int x = get_global_id(0), y = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);
    uchar4 pixel = in[y * width + x];
    if (x > 0 && x < width - 1 && y > 0 && y < height - 1) {
        int4 sum = 8;
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -1; dx <= 1; dx++)
                sum += weights[dy + 1][dx + 1] * convert_int4(in[(y + dy) * width + x + dx]);
        pixel.xyz = convert_uchar4(sum >> 4).xyz;
    }
    out[y * width + x] = pixel;
}
