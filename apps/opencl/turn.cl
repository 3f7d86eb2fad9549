// Rotates an RGBA image about its centre, taking the nearest pixel.
__kernel void turn(__global const uchar4 *in, __global uchar4 *out, int width, int height,
                   float sine, float cosine)
{
    int x = get_global_id(0), y = get_global_id(1);
    float dx = x - width / 2, dy = y - height / 2;
    int column = convert_int_rte(dx * cosine + dy * sine) + width / 2;
    int row = convert_int_rte(dy * cosine - dx * sine) + height / 2;
    bool inside = column >= 0 && column < width && row >= 0 && row < height;
    out[y * width + x] = inside ? in[row * width + column] : (uchar4)(0, 0, 0, 255);
}
