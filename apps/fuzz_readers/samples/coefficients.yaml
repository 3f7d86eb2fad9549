area: {sram_bit: 0.3}
energy:
  main_memory_bit: {value: 5, source: a guess}
