/* The part of the CUDA driver API that gpu.c uses. Each function gives 0 or an error's number. */
typedef unsigned long long cgra_device_address;

enum { CGRA_OUT_OF_MEMORY = 2 };

#define CGRA_DRIVER(F) \
  F(cuInit, unsigned flags) \
  F(cuGetErrorName, int error, const char **name) \
  F(cuDeviceGet, int *device, int ordinal) \
  F(cuDevicePrimaryCtxRetain, void **context, int device) \
  F(cuCtxSetCurrent, void *context) \
  F(cuCtxSynchronize, void) \
  F(cuModuleLoadData, void **module, const void *image) \
  F(cuModuleGetFunction, void **function, void *module, const char *name) \
  F(cuMemAlloc_v2, cgra_device_address *address, unsigned long bytes) \
  F(cuMemFree_v2, cgra_device_address address) \
  F(cuMemcpyHtoD_v2, cgra_device_address to, const void *from, unsigned long bytes) \
  F(cuMemcpyDtoH_v2, void *to, cgra_device_address from, unsigned long bytes) \
  F(cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, \
    void **parameters, void **extra)
