// The transfer shapes, and the queue entry that a transfer instruction makes of one.
`include "cgra_types.svh"

module cgra_shapes (
    input logic clk,
    input logic clear,
    input logic [15:0] cluster,
    input logic [CLUSTERS-1:0] members,  // of the launch
    input logic sets,
    input logic [15:0] number,
    input logic [63:0] value,

    input logic enqueues,
    input logic [7:0] opcode,
    input logic [31:0] imm,
    input logic [63:0] a,
    input logic [63:0] b,
    output transfer_t transfer
);
  localparam int SHAPE_BITS = index_bits(SHAPES);

  logic [63:0] field[SHAPE_FIELDS];
  logic [SHAPE_BITS-1:0] set_shape, shape;
  logic [7:0] setting;

  assign setting = 8'(number - 16'(SETTING_SHAPE));
  assign set_shape = SHAPE_BITS'(setting / 8'(SHAPE_FIELDS));
  assign shape = SHAPE_BITS'(imm);

  for (genvar f = 0; f < SHAPE_FIELDS; f++) begin : g_field
    logic [63:0] values[SHAPES];
    logic [SHAPES-1:0] is_set;

    assign field[f] = is_set[shape] ? values[shape] : 64'(SHAPE_AT_LAUNCH[16*f+:16]);

    always_ff @(posedge clk) begin
      if (sets && number >= 16'(SETTING_SHAPE) && setting % 8'(SHAPE_FIELDS) == f) begin
        values[set_shape] <= value;
        is_set[set_shape] <= 1'b1;
      end
      if (clear) is_set <= '0;
    end
  end

  always_comb begin : describe
    logic [CLUSTERS-1:0] group;
    logic [15:0] member;
    logic has_group;
    {transfer, group, member, has_group} = '0;
    if (enqueues) begin
      has_group = opcode == CONTROL_SEND
          || (MULTICAST && opcode == CONTROL_FETCH && $signed(field[SHAPE_GROUP_SIZE]) > 1);
      group = has_group ? '0 : CLUSTERS'(1) << cluster;
      member = 16'(field[SHAPE_GROUP_FIRST]);
      for (int k = 0; k < CLUSTERS; k++) begin
        if (has_group && 64'(k) < field[SHAPE_GROUP_SIZE]) group = group | CLUSTERS'(1) << member;
        member = member + 16'(field[SHAPE_GROUP_STEP]);
      end
      transfer.far_address = a;
      if (opcode >= CONTROL_CONFIGURE) begin
        transfer.kind = CONTROL_CONFIGURE;
        transfer.group = MULTICAST && opcode == CONTROL_CONFIGURE_ALL ? members : group;
        transfer.placement = imm;
        transfer.bytes = b;
        transfer.rows = 64'd1;
        transfer.planes = 64'd1;
      end else begin
        transfer.kind = opcode;
        transfer.empty = $signed(field[SHAPE_BYTES]) < 1 || $signed(field[SHAPE_ROWS]) < 1
            || $signed(field[SHAPE_PLANES]) < 1
            || (has_group && $signed(field[SHAPE_GROUP_SIZE]) < 1);
        transfer.group = group;
        transfer.bytes = field[SHAPE_BYTES];
        transfer.rows = DMA_DIMENSIONS > 1 ? field[SHAPE_ROWS] : 64'd1;
        transfer.planes = DMA_DIMENSIONS > 2 ? field[SHAPE_PLANES] : 64'd1;
        transfer.far_row_pitch = field[SHAPE_FAR_ROW_PITCH];
        transfer.far_plane_pitch = field[SHAPE_FAR_PLANE_PITCH];
        transfer.near_address = b[31:0];
        transfer.near_row_pitch = 32'(field[SHAPE_NEAR_ROW_PITCH]);
        transfer.near_plane_pitch = 32'(field[SHAPE_NEAR_PLANE_PITCH]);
      end
    end
  end
endmodule
