"""The clean-up that follows the lifting of a nest, and every pass."""
