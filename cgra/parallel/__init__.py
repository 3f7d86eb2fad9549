"""Back ends for CPU threads and NVIDIA GPUs, from the analyses that the array uses."""
