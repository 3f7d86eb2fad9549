// The built-ins that see whole vectors: geometry, selection, shuffles, loads and stores.

#define EACH_LANE(lane, count) _Pragma("unroll") for (int lane = 0; lane < (count); lane++)

namespace whole {
using namespace detail;

template <class T> T dot(T a, T b) { return a * b; }
template <class T, int N> T dot(vec<T, N> a, vec<T, N> b) {
    T sum = a[0] * b[0];
    EACH_LANE(lane, N - 1) sum += a[lane + 1] * b[lane + 1];
    return sum;
}
template <class V> V cross(V a, V b) {
    V product = 0;
    product.xyz = a.yzx * b.zxy - a.zxy * b.yzx;
    return product;
}

template <class V> auto fast_length(V v) { return lanewise::sqrt(dot(v, v)); }
template <class V> auto fast_distance(V a, V b) { return fast_length(a - b); }
template <class V> V fast_normalize(V v) { return v * (dot(v, v) == 0 ? 1 : 1 / fast_length(v)); }

// A power of two by which the squares of the lanes neither overflow nor vanish in double.
template <class T, int N> double safe_scale(vec<T, N> v) {
    if constexpr (sizeof(T) < sizeof(double)) return 1;
    double largest = 0;
    EACH_LANE(lane, N) largest = lanewise::fmax(largest, double(lanewise::fabs(v[lane])));
    return largest > 0x1p500 ? 0x1p-600 : largest < 0x1p-480 ? 0x1p600 : 1;
}
template <class T, int N> auto widened(vec<T, N> v) { return __builtin_convertvector(v, vec<double, N>); }
template <class T> T length(T x) { return lanewise::fabs(x); }
template <class T, int N> T length(vec<T, N> v) {
    double scale = safe_scale(v);
    return fast_length(widened(v) * scale) / scale;
}
template <class V> auto distance(V a, V b) { return length(a - b); }
template <class T> T normalize(T x) { return x == 0 || x != x ? x : lanewise::copysign(T(1), x); }
template <class T, int N> auto normalize(vec<T, N> v) {
    // Infinite lanes count as 1, and beside them the others as 0.
    bool is_infinite = false;
    EACH_LANE(lane, N) is_infinite |= lanewise::isinf(v[lane]);
    if (is_infinite) EACH_LANE(lane, N)
        v[lane] = lanewise::isinf(v[lane]) ? lanewise::copysign(T(1), v[lane]) : 0 * v[lane];
    double scale = safe_scale(v), size = fast_length(widened(v) * scale);
    // Scaling down comes last, or a small lane beside a large one would be lost.
    auto unit = widened(v) * (scale > 1 ? scale : 1) * (size == 0 ? 1 : 1 / size);
    return __builtin_convertvector(unit * (scale < 1 ? scale : 1), vec<T, N>);
}

template <class T> int any(T x) { return x < 0; }
template <class T> int all(T x) { return x < 0; }
template <class T, int N> int any(vec<T, N> v) { return __builtin_reduce_or(v) < 0; }
template <class T, int N> int all(vec<T, N> v) { return __builtin_reduce_and(v) < 0; }
template <class T, class M> T select(T a, T b, M mask) { return mask ? b : a; }
template <class T, class M, int N> auto select(vec<T, N> a, vec<T, N> b, vec<M, N> mask) {
    EACH_LANE(lane, N) a[lane] = Signed<M>(mask[lane]) < 0 ? b[lane] : a[lane];
    return a;
}
template <class T, int N, class M, int K> auto shuffle2(vec<T, N> a, vec<T, N> b, vec<M, K> mask) {
    vec<T, K> result = 0;
    EACH_LANE(lane, K) result[lane] = (mask[lane] & N ? b : a)[mask[lane] & (N - 1)];
    return result;
}
template <class V, class M> auto shuffle(V v, M mask) { return shuffle2(v, v, mask); }

template <int N, class T> auto vload(ulong offset, T *from) {
    vec<T, N> result = 0;
    EACH_LANE(lane, N) result[lane] = from[offset * N + lane];
    return result;
}
template <int N, class T> void vstore(vec<T, N> v, ulong offset, T *to) {
    EACH_LANE(lane, N) to[offset * N + lane] = v[lane];
}

// Work-items run whole between barriers, so there is nothing for these to order or fetch.
inline void mem_fence(uint) {}
inline void read_mem_fence(uint) {}
inline void write_mem_fence(uint) {}
template <class T> void prefetch(T *, ulong) {}

}  // namespace whole
