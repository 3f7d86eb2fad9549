"""What a simulated program finds of Linux: its files, its mappings and its system calls."""
