"""Loops of LLVM's IR as nests."""
