"""Turns the user's files into one clean LLVM module for the host."""
