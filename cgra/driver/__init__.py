"""The stages of a compilation in order, and the Python interface to them."""
