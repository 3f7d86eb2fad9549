"""OpenCL kernels for the benchmark and the tests, their launches, and PoCL as their reference."""
