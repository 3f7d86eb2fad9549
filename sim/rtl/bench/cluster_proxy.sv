// Stands in for cgra_cluster in the chip's model, and clocks that cluster's own model.
`include "boundary.svh"

import "DPI-C" function void drive_cluster(input int cluster, input bit [INPUT_BITS-1:0] inputs);
import "DPI-C" function void clock_cluster(input int cluster, output bit [OUTPUT_BITS-1:0] outputs);

module cgra_cluster (
    input logic clk,
    input logic rst,
    input logic [15:0] cluster,
    input launch_t launch,
    input logic is_launched,
    output logic halted,
    output logic at_barrier,
    input logic released,
    output bid_t bid,
    output line_t dma_request,
    output logic direct_bids,
    output line_t direct_request,
    input grant_t grant,
    input logic [MEMORY_PORTS*LINE_BITS-1:0] returning
);
  always_ff @(negedge clk) drive_cluster(32'(cluster), `CLUSTER_INPUTS);

  always_ff @(posedge clk) begin : exchange
    bit [OUTPUT_BITS-1:0] outputs;
    clock_cluster(32'(cluster), outputs);
    `CLUSTER_OUTPUTS <= outputs;
  end
endmodule
