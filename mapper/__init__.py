"""Modulo scheduling, placement and routing of a data-flow graph on one cluster."""
