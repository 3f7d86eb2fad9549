"""Chooses the order of a nest's loops and the place of its data."""
