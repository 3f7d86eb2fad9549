"""The machine: its description, operations, instruction sets and package format."""
