// Transforms vertices by a matrix, and lights them from one point.
float4 transform(__constant float4 *rows, float4 v)
{
    return (float4)(dot(rows[0], v), dot(rows[1], v), dot(rows[2], v), dot(rows[3], v));
}

__kernel void shade(__global const float4 *vertices, __global const float4 *normals,
                    __constant float4 *matrix, float4 light, __global float4 *out)
{
    int i = get_global_id(0);
    float4 position = transform(matrix, vertices[i]), normal = transform(matrix, normals[i]);
    float3 to_light = fast_normalize(light.xyz - position.xyz);
    position.w = clamp(dot(fast_normalize(normal.xyz), to_light), 0.1f, 1.0f) * light.w;
    out[i] = position;
}
