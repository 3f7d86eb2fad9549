"""The search's inner loops, compiled with numba. They allocate nothing: see `state`."""
