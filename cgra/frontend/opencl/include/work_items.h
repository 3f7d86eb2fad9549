// The work-item functions, in terms of one call for each figure and dimension. A launch's sizes
// become constants or parameters, and the ids become loop counters. They are 32 bits wide here, or
// the optimiser would widen the ints that kernels keep them in, and hide their evolution.

#define FIGURE(name) extern "C" uint __cl_##name() __attribute__((const, nothrow));
#define BY_DIMENSION(name, beyond)                                                              \
    FIGURE(name##0) FIGURE(name##1) FIGURE(name##2)                                             \
    inline uint name(uint d) {                                                                  \
        return d == 0 ? __cl_##name##0() : d == 1 ? __cl_##name##1() : d == 2 ? __cl_##name##2() \
             : beyond;                                                                          \
    }

namespace whole {

BY_DIMENSION(local, 0) BY_DIMENSION(group, 0)
BY_DIMENSION(global_size, 1) BY_DIMENSION(local_size, 1) BY_DIMENSION(groups, 1)
BY_DIMENSION(global_offset, 0) BY_DIMENSION(global_id, 0) FIGURE(work_dim)
extern "C" void __cl_barrier() __attribute__((convergent, noduplicate, nothrow));

inline uint get_work_dim() { return __cl_work_dim(); }
inline ulong get_global_id(uint d) { return global_id(d); }
inline ulong get_local_id(uint d) { return local(d); }
inline ulong get_group_id(uint d) { return group(d); }
inline ulong get_global_size(uint d) { return global_size(d); }
inline ulong get_local_size(uint d) { return local_size(d); }
inline ulong get_num_groups(uint d) { return groups(d); }
inline ulong get_global_offset(uint d) { return global_offset(d); }
inline void barrier(uint) { __cl_barrier(); }

}  // namespace whole
