// A cluster's queue of direct accesses to main memory. A tick's accesses enter together, loads
// first, and the head uses one granted line for each line that it touches.
`include "cgra_types.svh"

module cgra_direct (
    input logic clk,
    input logic rst,
    input logic [ACCESSES*ACCESS_T_BITS-1:0] accesses,
    input logic stalled,
    output logic enter,
    output logic entered,
    output logic served,
    output logic busy,

    output logic bids,
    output line_t request,
    input logic granted,
    input logic [PORT_BITS-1:0] port,
    input logic [MEMORY_PORTS*LINE_BITS-1:0] returning,
    output reply_t reply
);
  localparam int QUEUE_BITS = index_bits(DIRECT_QUEUE);
  localparam int TO_MAIN = ACCESS_T_BITS - 2;
  localparam int STORES = ACCESS_T_BITS - 3;

  logic [ACCESS_BITS+ACCESS_T_BITS-1:0] queue[DIRECT_QUEUE];
  logic [QUEUE_BITS:0] queued, left, arriving;
  logic [QUEUE_BITS-1:0] place[ACCESSES];

  always_comb begin
    arriving = '0;
    for (int n = 0; n < ACCESSES; n++) place[n] = '0;
    for (int stores = 0; stores < 2; stores++)
      for (int n = 0; n < ACCESSES; n++)
        if (DIRECT_UNITS[n] && accesses[ACCESS_T_BITS*n+TO_MAIN]
            && accesses[ACCESS_T_BITS*n+STORES] == stores[0]) begin
          place[n] = QUEUE_BITS'(queued + arriving);
          arriving = arriving + 1'b1;
        end
  end

  assign enter = arriving != '0 && !entered
      && arriving <= (QUEUE_BITS + 1)'(DIRECT_QUEUE) - (queued - left);
  assign served = arriving == '0 || entered || enter;

  for (genvar n = 0; n < ACCESSES; n++) begin : g_unit
    if (DIRECT_UNITS[n]) begin : g_direct
      always_ff @(posedge clk)
        if (enter && accesses[ACCESS_T_BITS*n+TO_MAIN])
          queue[place[n]] <= {ACCESS_BITS'(n), accesses[ACCESS_T_BITS*n+:ACCESS_T_BITS]};
    end
  end

  if (DIRECT_UNITS == '0) begin : g_no_direct
    for (genvar n = 0; n < DIRECT_QUEUE; n++) begin : g_entry
      assign queue[n] = '0;
    end
    wire unused_place = &place[0];
  end

  // ---- The head. `position` counts the bytes that the line before held.
  access_t head;
  logic [ACCESS_BITS-1:0] unit;
  logic [2:0] position;
  logic [31:0] address;
  logic [6:0] rest, room, size;
  logic finishes;

  assign {unit, head} = queue[left[QUEUE_BITS-1:0]];
  assign bids = left != queued;
  assign address = head.address + 32'(position);
  assign rest = (7'd1 << head.log_size) - 7'(position);
  assign room = 7'(LINE_BYTES) - 7'(address[5:0]);
  assign finishes = rest <= room;
  assign size = finishes ? rest : room;

  always_comb begin
    request = '0;
    if (bids)
      request = {
        !head.stores, head.stores, 1'b0, size, 64'(address), low_bits(size) << address[5:0],
        LINE_BITS'({head.value >> {position, 3'd0}}) << {address[5:0], 3'd0}
      };
  end

  // ---- Loads on their way back.
  localparam int TAG_BITS = PORT_BITS + ACCESS_BITS + TICK_BITS + 13;
  logic returns, is_whole, sign_extends;
  logic [PORT_BITS-1:0] return_port;
  logic [ACCESS_BITS-1:0] return_unit;
  logic [TICK_BITS-1:0] due;
  logic [5:0] offset;
  logic [2:0] return_position;
  logic [1:0] log_size;
  logic [63:0] low_part, value;
  logic [10:0] in_flight;

  cgra_delay #(.WIDTH(TAG_BITS)) flights (
      .clk, .rst, .in_valid(granted && !head.stores),
      .in_data({port, unit, head.due, address[5:0], position, head.log_size, head.sign_extends,
                finishes}),
      .out_valid(returns),
      .out_data({return_port, return_unit, due, offset, return_position, log_size, sign_extends,
                 is_whole})
  );

  always_comb begin
    value = '0;
    if (returns) begin
      value = 64'(returning[LINE_BITS*return_port+:LINE_BITS] >> {offset, 3'd0});
      if (return_position != '0) value = value << {return_position, 3'd0} | low_part;
    end
  end

  assign reply = {returns && is_whole, return_unit, due, extend(value, log_size, sign_extends)};
  assign busy = bids || in_flight != '0;

  always_ff @(posedge clk) begin
    entered <= stalled && (entered || enter);
    if (enter) queued <= queued + arriving;
    if (granted) begin
      position <= finishes ? '0 : size[2:0];
      if (finishes) left <= left + 1'b1;
    end
    if (returns) low_part <= value;
    in_flight <= in_flight + 11'({granted && !head.stores}) - 11'(returns);
    if (rst) begin
      queued <= '0;
      left <= '0;
      position <= '0;
      in_flight <= '0;
    end
  end

  wire unused = &{head, accesses};
endmodule
