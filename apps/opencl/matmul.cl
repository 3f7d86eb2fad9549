// C = A B, one element to a work-item. A is m by k, and B is k by n.
__kernel void matmul(int m, int n, int k, __global const float *a, __global const float *b,
                     __global float *c)
{
    int row = get_global_id(0), column = get_global_id(1);
    if (row >= m || column >= n)
        return;
    float sum = 0.0f;
    for (int i = 0; i < k; i++)
        sum += a[row * k + i] * b[i * n + column];
    c[row * n + column] = sum;
}
