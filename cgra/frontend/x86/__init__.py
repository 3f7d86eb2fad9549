"""Static binary translation: x86-64 functions in an ELF file become LLVM IR."""
