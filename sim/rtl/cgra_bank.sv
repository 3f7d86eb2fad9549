// One bank of a scratchpad, with a written bit for each byte. It has a port for the array, and for
// the DMA a read and a write port for each word of a line that can fall in it.
`include "cgra_types.svh"

module cgra_bank #(
    parameter int ROW_BITS = 1,
    parameter int LANES = 1
) (
    input logic clk,
    input logic clear,

    input logic [ROW_BITS-1:0] row,
    input logic [7:0] store_mask,
    input logic [63:0] store_data,
    output logic [63:0] data,

    input logic [LANES*ROW_BITS-1:0] read_rows,
    input logic [LANES*8-1:0] taken_masks,  // the bytes that a write-back takes
    output logic [LANES*64-1:0] read_data,
    output logic [LANES*8-1:0] read_written,

    input logic [LANES*ROW_BITS-1:0] land_rows,
    input logic [LANES*8-1:0] land_masks,
    input logic [LANES*64-1:0] land_data
);
  logic [63:0] words[2**ROW_BITS];
  logic [7:0] written[2**ROW_BITS];
  // A row's written bits count only once it has been stored to, so that a launch clears them all.
  logic [2**ROW_BITS-1:0] touched;

  assign data = words[row];

  for (genvar lane = 0; lane < LANES; lane++) begin : g_lane
    logic [ROW_BITS-1:0] read_row;
    assign read_row = read_rows[ROW_BITS*lane+:ROW_BITS];
    assign read_data[64*lane+:64] = words[read_row];
    assign read_written[8*lane+:8] = touched[read_row] ? written[read_row] : '0;
  end

  // Of writes to one byte in one cycle, the later here wins.
  always_ff @(posedge clk) begin
    if (taken_masks != '0)
      for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 8; i++)
          if (taken_masks[8*lane+i]) written[read_rows[ROW_BITS*lane+:ROW_BITS]][i] <= 1'b0;
    if (store_mask != '0) begin
      touched[row] <= 1'b1;
      for (int i = 0; i < 8; i++) begin
        if (store_mask[i]) words[row][8*i+:8] <= store_data[8*i+:8];
        if (store_mask[i] || !touched[row]) written[row][i] <= store_mask[i];
      end
    end
    if (land_masks != '0)
      for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 8; i++)
          if (land_masks[8*lane+i]) begin
            words[land_rows[ROW_BITS*lane+:ROW_BITS]][8*i+:8] <= land_data[64*lane+8*i+:8];
            written[land_rows[ROW_BITS*lane+:ROW_BITS]][i] <= 1'b0;
          end
    if (clear) touched <= '0;
  end
endmodule
