"""Turns a vector body and its remainders back into one loop, with a proof."""
