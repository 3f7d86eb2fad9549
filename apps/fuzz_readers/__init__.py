"""Damaged files for every reader: each must be read or refused, and nothing else may happen.

`mutate` damages bytes, `formats` knows the containers that hold them, and `readers` pairs sound
samples with the commands that read them.
"""
