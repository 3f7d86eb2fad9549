# The fabric of CGRA-Mapper, for comparing mappers: every operation on every PE in one cycle, and
# memory reached by the PEs of the left column.
extends: 1024pe
name: mesh4
array: {rows: 4, columns: 4}
cluster: {rows: 4, columns: 4}
pe: {registers: 8, contexts: 64}
pe_types:
  floating: {where: all}
  divider: {where: all}
  memory: {ops: [indexed, direct], where: left}
latency: {multiply: 1, float: 1, divide: 1}
memory_units: {count: 0, indexed: 0, direct: 0, streams: false}
scratchpad: {latency: 1}
