"""Tables, listings and pictures."""
