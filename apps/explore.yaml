# Which machine should run these four programs? docs/exploration.md reads the result.
machine: 1024pe
options: {function: kernel}

programs:
  - workloads/fir.c     # integer arithmetic on a sliding window
  - workloads/gemm.c    # floating point, with much reuse
  - workloads/sobel.c   # a stencil on bytes
  - workloads/spmv.c    # indexed reads, with little reuse

sweep:
  size:
    64pe: {array: {rows: 8, columns: 8}}
    256pe: {array: {rows: 16, columns: 16}}
    1024pe: {array: {rows: 32, columns: 32}}
  scratchpad.size: [16KiB, 64KiB]
  pe.registers: [8, 16]
  main_memory.lines_per_cycle: [1, 4]
