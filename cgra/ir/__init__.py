"""LLVM's printed form as typed data, its loops, and their translation into nests."""
