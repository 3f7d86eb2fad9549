"""The part of main memory that a launch has to itself."""

from cgra.arch.abi import IMAGE_START, WORKSPACE_START

RESULTS_START = WORKSPACE_START
ARGUMENTS_START = RESULTS_START + 4096
# What clusters pass to each other between phases.
PARTIALS_START = ARGUMENTS_START + 4096
PARTIALS_END = IMAGE_START
