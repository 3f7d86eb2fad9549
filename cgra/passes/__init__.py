"""Rewrites that bring a nest into the form that the planner does best with."""
