"""The simulator. It sees only the bits of a package."""
