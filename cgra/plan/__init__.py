"""Choosing the levels, copies, clusters, tiles and layout of a nest."""
