"""LLVM's printed form: its lines, typed instructions, control flow and loops."""
