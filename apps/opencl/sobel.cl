// The strength of the edges in an RGBA image, as a grey image. The border is left alone.
__kernel void sobel(__global const uchar4 *in, __global uchar *out, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x < 1 || x >= width - 1 || y < 1 || y >= height - 1)
        return;
    __global const uchar4 *p = in + y * width + x;
    int4 nw = convert_int4(p[-width - 1]), n = convert_int4(p[-width]);
    int4 ne = convert_int4(p[-width + 1]), w = convert_int4(p[-1]), e = convert_int4(p[1]);
    int4 sw = convert_int4(p[width - 1]), s = convert_int4(p[width]);
    int4 se = convert_int4(p[width + 1]);
    int4 across = ne + 2 * e + se - nw - 2 * w - sw, down = sw + 2 * s + se - nw - 2 * n - ne;
    uint4 strength = abs(across) + abs(down);
    out[y * width + x] = convert_uchar_sat(max(max(strength.x, strength.y), strength.z) / 2);
}
