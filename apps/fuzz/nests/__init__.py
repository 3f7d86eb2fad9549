"""Random affine nests that share arrays: the programs that the scheduler reorders.

The grammar covers an array one dimension at a time, with loops and single points, and updates each
element from elements related to it. Factorisations, solves, stencils and sweeps are among its
derivations. `domain` keeps the accesses in bounds, and `values` keeps the numbers finite.
"""
