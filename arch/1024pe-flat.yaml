# The reference PEs as one cluster, for graphs that outgrow 8×8.
extends: 1024pe
name: 1024pe-flat
cluster: {rows: 32, columns: 32}
pe: {stages: 1024}
pe_types:
  divider: {where: 64}
memory_units: {count: 64, indexed: 16, direct: 8}
scratchpad: {size: 1048576, banks: 64}
