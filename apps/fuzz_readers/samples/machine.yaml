# Each form that a field can take.
extends: 16pe
name: odd one
array: &shape {rows: 4, columns: 4}
cluster: {<<: *shape, rows: 2}
pe:
  registers: 0x8
  rotating-registers: yes
pe_types:
  floating: {where: [[0, 0], [1, 3]], without: [fmul64]}
  divider: null
  spare:
    ops: [divide, mul]
    where: 1
latency: {mul: 3}
links:
  topology: [[0, 1], [0, -1], [1, 0], [-1, 0], [1, 1]]
scratchpad: {size: 16KiB, banks: 4}
