name: 64pe
array: {rows: 8, columns: 8}
cluster: {rows: 4, columns: 8}
pe: {word_bits: 64, registers: 16, read_ports: 4, write_ports: 2, rotating_registers: true, contexts: 32,
  stages: 256, immediate_bits: 16, forwards_while_computing: true}
pe_types:
  basic:
    ops: [integer, multiply]
    without: []
    where: all
  divider:
    ops: [divide]
    without: []
    where: 4
  floating:
    ops: [float, float_compare]
    without: []
    where: chequerboard
latency: {divide: 12, float: 3, float_compare: 1, integer: 1, multiply: 2}
links: {topology: mesh, tracks: 1, latency: 1}
memory_units: {count: 8, indexed: 4, direct: 2, streams: true, registers: 8}
scratchpad: {size: 65536, banks: 16, latency: 2}
main_memory: {lines_per_cycle: 1, latency: 32}
dma: {dimensions: 3, multicast: true, queue: 16, port_bytes: 64}
controller: {cycles_per_instruction: 1, registers: 128, instructions: 2048, loop_levels: 4, configurations: 4}
host: {cycles_per_instruction: 1, launch_cycles: 16, barrier_cycles: 16}
