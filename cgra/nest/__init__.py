"""Loop nests as predicated statements over a graph of pure values."""
