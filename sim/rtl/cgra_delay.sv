// What goes in comes out MEMORY_LATENCY cycles later.
`include "cgra_types.svh"

module cgra_delay #(
    parameter int WIDTH = 1
) (
    input logic clk,
    input logic rst,
    input logic in_valid,
    input logic [WIDTH-1:0] in_data,
    output logic out_valid,
    output logic [WIDTH-1:0] out_data
);
  localparam int BITS = index_bits(MEMORY_LATENCY);

  logic [WIDTH-1:0] data[MEMORY_LATENCY];
  logic [2**BITS-1:0] valid;
  logic [BITS-1:0] now;

  assign out_valid = valid[now];
  assign out_data = data[now];

  always_ff @(posedge clk) begin
    if (in_valid) data[now] <= in_data;
    valid[now] <= in_valid;
    now <= now == BITS'(MEMORY_LATENCY - 1) ? '0 : now + 1'b1;
    if (rst) begin
      valid <= '0;
      now <= '0;
    end
  end
endmodule
