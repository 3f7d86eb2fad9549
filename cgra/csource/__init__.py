"""A whole LLVM module for x86-64, written as one readable C file."""
