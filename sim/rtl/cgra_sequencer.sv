// The hardware loops: an iteration enters stage 0 in each period, and the valid ones lie in the
// stages from `youngest` to `oldest`.
`include "cgra_types.svh"

module cgra_sequencer (
    input logic clk,
    input logic rst,
    input logic start,
    input logic [32*MAX_LEVELS-1:0] set_counts,
    input logic [32*MAX_LEVELS-1:0] set_tails,
    input logic [31:0] set_lead,
    input logic [CONTEXT_BITS:0] ii,
    input logic [STAGE_BITS:0] stages,
    input logic commit,
    input logic exits,
    input logic [STAGE_BITS-1:0] exit_stage,  // the oldest that exits
    input logic ends_row,
    input logic [STAGE_BITS-1:0] end_row_stage,  // the youngest that asks

    output logic running,
    output logic last_slot,
    output logic [CONTEXT_BITS-1:0] next_slot,
    output logic [TICK_BITS-1:0] tick,
    output logic [STAGE_BITS-1:0] period,  // modulo the size of the ring of iterations
    output logic [STAGE_BITS:0] youngest,
    output logic [STAGE_BITS:0] oldest,
    output logic enters,
    output iteration_t entering
);
  logic [32*MAX_LEVELS-1:0] counts, tails, counters, next_counters;
  logic [31:0] lead;
  logic [CONTEXT_BITS-1:0] slot;
  logic [STAGE_BITS:0] row_length;  // how many of the youngest iterations are in an open row
  logic more, row_ending, cuts_row;
  logic [STAGE_BITS:0] survivor;  // the youngest stage that this tick's exits leave valid

  assign last_slot = {1'b0, slot} == ii - 1'b1;
  assign next_slot = !running || last_slot ? '0 : slot + 1'b1;
  assign cuts_row = row_ending || (ends_row && {1'b0, end_row_stage} < row_length);
  assign survivor = exits ? {1'b0, exit_stage} : youngest;
  assign enters = start || (commit && last_slot && more && !exits);

  always_comb begin : count
    logic [32*MAX_LEVELS-1:0] current;
    logic [8*MAX_LEVELS-1:0] lanes;
    logic [31:0] counter, tail, warm_up;
    logic [2:0] first, last;
    logic at_end;
    warm_up = running ? lead : set_lead;
    current = running ? counters : (32 * MAX_LEVELS)'({-set_lead});
    next_counters = current;
    first = '0;
    last = '0;
    for (int level = 0; level < MAX_LEVELS; level++) begin
      counter = current[32*level+:32];
      tail = running ? tails[32*level+:32] : set_tails[32*level+:32];
      at_end = counter + 1 == (running ? counts[32*level+:32] : set_counts[32*level+:32]);
      if (level == 0 && running && cuts_row) at_end = 1'b1;
      lanes[8*level+:8] = 8'(MAX_LANES);
      if (at_end && $signed(tail) < MAX_LANES) lanes[8*level+:8] = tail[31] ? '0 : tail[7:0];
      if (first == 3'(level) && $signed(counter) <= 0) first = first + 3'd1;
      if (last == 3'(level)) begin
        next_counters[32*level+:32] = !at_end ? counter + 1 : level == 0 ? -warm_up : '0;
        last = last + 3'(at_end);
      end
    end
    entering = {first, last, lanes, current};
  end

  always_ff @(posedge clk) begin
    if (commit) begin
      tick <= tick + 1'b1;
      slot <= next_slot;
      row_ending <= cuts_row;
      youngest <= survivor;
      if (exits) more <= 1'b0;
      if (last_slot) begin
        period <= period + 1'b1;
        if (oldest < stages) oldest <= oldest + 1'b1;
        if (!enters) begin
          youngest <= survivor + 1'b1;
          running <= survivor + 1'b1 < stages;
        end
      end
    end
    if (start) begin
      counts <= set_counts;
      tails <= set_tails;
      lead <= set_lead;
      running <= 1'b1;
      tick <= '0;
      slot <= '0;
      period <= '0;
      youngest <= '0;
      oldest <= '0;
    end
    if (enters) begin
      counters <= next_counters;
      more <= entering.last < 3'(MAX_LEVELS);
      row_ending <= 1'b0;
      if (entering.last != '0) row_length <= '0;
      else if (start) row_length <= 1;
      else if (row_length < stages) row_length <= row_length + 1'b1;
    end
    if (rst) running <= 1'b0;
  end
endmodule
