"""The polyhedral model of a nest: statements, their instances, and exact dependences."""
