// The assignment step of k-means: each point's nearest centre.
__kernel void kmeans(__global const float *points, __global const float *centres,
                     __global int *nearest, int count, int clusters, int features)
{
    int point = get_global_id(0);
    if (point >= count)
        return;
    float least = FLT_MAX;
    int index = 0;
    for (int c = 0; c < clusters; c++) {
        float distance = 0.0f;
        for (int f = 0; f < features; f++) {
            float d = points[point * features + f] - centres[c * features + f];
            distance += d * d;
        }
        if (distance < least) {
            least = distance;
            index = c;
        }
    }
    nearest[point] = index;
}
