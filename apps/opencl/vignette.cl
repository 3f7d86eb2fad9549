// A sepia tone that fades towards the corners, from BGRA to RGBA.
__kernel void vignette(__global const uchar4 *in, __global uchar4 *out, float falloff)
{
    int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0);
    float2 at = (float2)(x, y) / (float2)(width, get_global_size(1)) - 0.5f;
    float2 fade = exp(-falloff * at * at);
    float4 colour = convert_float4(in[y * width + x]).zyxw;
    float grey = dot(colour.xyz, (float3)(0.299f, 0.587f, 0.114f));
    colour.xyz = grey * fade.x * fade.y * (float3)(1.2f, 1.0f, 0.8f);
    out[y * width + x] = convert_uchar4_sat(colour);
}
