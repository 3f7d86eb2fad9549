"""Design-space exploration, and the area and energy estimates that it ranks machines by."""
