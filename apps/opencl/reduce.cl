// Each work-group's sum, by a tree in local memory.
__kernel void reduce(__global const float *in, __global float *sums, __local float *partial, int n)
{
    int i = get_global_id(0), lid = get_local_id(0);
    partial[lid] = i < n ? in[i] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = get_local_size(0) / 2; stride > 0; stride >>= 1) {
        if (lid < stride)
            partial[lid] += partial[lid + stride];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (lid == 0)
        sums[get_group_id(0)] = partial[0];
}
