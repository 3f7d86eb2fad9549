"""From a planned nest to data-flow graphs, cluster programs and host code."""
