# A small array, with more contexts to make up for its few PEs.
extends: 1024pe
name: 16pe
array: {rows: 4, columns: 4}
cluster: {rows: 4, columns: 4}
pe: {contexts: 64, stages: 64}
pe_types:
  divider: {where: 2}
memory_units: {count: 8, indexed: 4, direct: 2}
scratchpad: {size: 32768, banks: 8}
