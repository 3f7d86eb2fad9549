// One time step of gravity between all pairs. A position's w is the body's mass.
__kernel void nbody(__global const float4 *position, __global float4 *velocity,
                    __global float4 *next, int n, float dt, float softening)
{
    int i = get_global_id(0);
    float4 p = position[i], acceleration = (float4)(0.0f);
    for (int j = 0; j < n; j++) {
        float4 d = position[j] - p;
        float inverse = rsqrt(dot(d.xyz, d.xyz) + softening);
        acceleration += position[j].w * inverse * inverse * inverse * d;
    }
    float4 v = velocity[i];
    v.xyz += dt * acceleration.xyz;
    p.xyz += dt * v.xyz;
    velocity[i] = v;
    next[i] = p;
}
