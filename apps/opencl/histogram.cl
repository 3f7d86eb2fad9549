// How often each byte occurs.
__kernel void histogram(__global const uchar *data, __global uint *bins)
{
    atomic_inc(&bins[data[get_global_id(0)]]);
}
