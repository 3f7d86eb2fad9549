"""What the array runs: a band of loops, jammed into one body and lowered to a graph."""
