"""SystemVerilog for a machine, and its co-simulation with the cycle-level simulator."""
