"""From the user's files to one clean LLVM module for the host."""
