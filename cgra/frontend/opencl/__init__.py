"""OpenCL C kernels as ordinary functions with work-item loops."""
