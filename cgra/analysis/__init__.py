"""Address, range and dependence analysis of loop nests."""
