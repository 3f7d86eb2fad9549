// The cosine similarity of every query to every document.
__kernel void cosine(__global const float *queries, __global const float *documents,
                     __global float *similarity, int features)
{
    int d = get_global_id(0), q = get_global_id(1);
    float product = 0.0f, query_norm = 0.0f, document_norm = 0.0f;
    for (int f = 0; f < features; f++) {
        float a = queries[q * features + f], b = documents[d * features + f];
        product += a * b;
        query_norm += a * a;
        document_norm += b * b;
    }
    similarity[q * get_global_size(0) + d] = product * rsqrt(query_norm) * rsqrt(document_norm);
}
