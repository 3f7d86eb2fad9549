"""LLVM's printed form as typed IR, its loops as nests, and launches spliced back into it."""
