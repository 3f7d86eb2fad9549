machine: 16pe
set: {pe.contexts: 16}
options: {function: scale, effort: 0.5, defines: [N=4], reassociate: no}
programs:
  - scale.c
  - {name: called, inputs: [scale.c], arguments: ["3"], files: [own.dot], options: {seed: 2}}
sweep:
  scratchpad.size: [16KiB, 64KiB]
  pe.registers: {from: 4, to: 16, times: 2}
  options.disable: [[], [banking]]
  network:
    cheap: {links.topology: mesh}
    rich: {links.topology: diagonal, links.tracks: 2}
search: {budget: 4, seed: 1, objectives: [speedup, area]}
timeout: 60
coefficients: coefficients.yaml
