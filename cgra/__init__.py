"""A compiler and cycle-level simulator for coarse-grained reconfigurable arrays."""
