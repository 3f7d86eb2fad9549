// y = a x + y, four elements to a work-item.
__kernel void saxpy(float a, __global const float *x, __global float *y, int n)
{
    int i = get_global_id(0);
    if (4 * i < n)
        vstore4(a * vload4(i, x) + vload4(i, y), i, y);
}
