// A cluster's banks and the crossbar before them. An access is cut into a piece for each word that
// it touches. In each cycle a bank serves its first waiting load, with every load of that word, or
// else its first waiting store. The controller has the last access, while the array is idle.
`include "cgra_types.svh"

module cgra_scratchpad (
    input logic clk,
    input logic clear,

    input logic [(ACCESSES+1)*ACCESS_T_BITS-1:0] accesses,
    output logic [(ACCESSES+1)*64-1:0] loaded,
    output logic served,
    input logic stalled,

    // The DMA's port: up to a line from any address, starting at byte 0 of the data.
    input logic reads,
    input logic takes,
    input logic [31:0] read_address,
    input logic [6:0] read_size,
    output logic [LINE_BITS-1:0] read_data,
    output logic [LINE_BYTES-1:0] read_written,
    input logic [31:0] land_address,
    input logic [6:0] land_size,
    input logic [LINE_BITS-1:0] land_data
);
  // Even a one-bank scratchpad is built from two, as the controller's accesses never stall.
  localparam int BUILT = BANKS > 1 ? BANKS : 2;
  localparam int BANK_BITS = index_bits(BUILT);
  localparam int ROW_BITS = index_bits((SCRATCHPAD_BYTES + 8 * BUILT - 1) / (8 * BUILT));
  localparam int WORD_INDEX_BITS = ROW_BITS + BANK_BITS + 1;
  localparam int SPAN = LINE_BYTES / 8 + 1;  // the words that an unaligned line touches
  localparam int LANES = (SPAN + BUILT - 1) / BUILT;
  localparam int PIECES = 2 * (ACCESSES + 1);

  function automatic logic [WORD_INDEX_BITS-1:0] word_of(input logic [31:0] address, input int n);
    word_of = WORD_INDEX_BITS'((address >> 3) + n);
  endfunction

  function automatic logic [BANK_BITS-1:0] bank_of(input logic [WORD_INDEX_BITS-1:0] word);
    bank_of = BANK_BITS'(word % WORD_INDEX_BITS'(BUILT));
  endfunction

  function automatic logic [ROW_BITS-1:0] row_of(input logic [WORD_INDEX_BITS-1:0] word);
    row_of = ROW_BITS'(word / WORD_INDEX_BITS'(BUILT));
  endfunction

  // ---- The pieces.
  logic [PIECES-1:0] exists, stores, done, granted;
  logic [BANK_BITS-1:0] piece_bank[PIECES];
  logic [ROW_BITS-1:0] piece_row[PIECES];
  logic [7:0] piece_mask[PIECES];
  logic [63:0] piece_data[PIECES];
  logic [63:0] bank_data[BUILT];

  for (genvar n = 0; n <= ACCESSES; n++) begin : g_access
    logic to_scratchpad, is_store, sign_extends, unused_main;
    logic [1:0] log_size;
    logic [TICK_BITS-1:0] unused_due;
    logic [31:0] address;
    logic [63:0] value;
    logic [15:0] mask;
    logic [127:0] data, words, kept;

    assign {to_scratchpad, unused_main, is_store, sign_extends, log_size, unused_due, address,
            value} = accesses[ACCESS_T_BITS*n+:ACCESS_T_BITS];
    assign mask = 16'(low_bits(7'd1 << log_size) << address[2:0]);
    assign data = 128'(value) << {address[2:0], 3'd0};

    for (genvar half = 0; half < 2; half++) begin : g_half
      localparam int P = 2 * n + half;
      assign piece_bank[P] = bank_of(word_of(address, half));
      assign piece_row[P] = row_of(word_of(address, half));
      assign piece_mask[P] = mask[8*half+:8];
      assign piece_data[P] = data[64*half+:64];
      assign exists[P] = to_scratchpad && mask[8*half+:8] != '0;
      assign stores[P] = is_store;
      assign words[64*half+:64] = done[P] ? kept[64*half+:64] : bank_data[piece_bank[P]];
    end

    always_ff @(posedge clk) if (stalled) kept <= words;

    assign loaded[64*n+:64] =
        to_scratchpad ? extend(64'(words >> {address[2:0], 3'd0}), log_size, sign_extends) : '0;
  end

  // ---- Who gets each bank.
  logic [BUILT-1:0] taken;
  logic [PIECES-1:0] waiting, first;
  logic [ROW_BITS-1:0] bank_row[BUILT];
  logic [7:0] bank_mask[BUILT];
  logic [63:0] bank_store[BUILT];

  assign waiting = exists & ~done;

  always_comb begin : arbitrate
    logic [BUILT-1:0] wanted, rivals;
    {taken, first, wanted, rivals} = '0;
    for (int turn = 0; turn < 2 * PIECES; turn++)
      if (waiting[turn%PIECES] && stores[turn%PIECES] == (turn >= PIECES)) begin
        wanted = BUILT'(1) << piece_bank[turn%PIECES];
        rivals = BANKS == 1 && turn % PIECES < 2 * ACCESSES ? taken : taken & wanted;
        first[turn%PIECES] = rivals == '0;
        if (rivals == '0) taken = taken | wanted;
      end
  end

  for (genvar b = 0; b < BUILT; b++) begin : g_owner
    logic [index_bits(PIECES)-1:0] owner;
    always_comb begin
      owner = '0;
      if (taken[b])
        for (int p = 0; p < PIECES; p++)
          if (first[p] && piece_bank[p] == BANK_BITS'(b)) owner = index_bits(PIECES)'(p);
    end
    assign bank_row[b] = piece_row[owner];
    assign bank_mask[b] = taken[b] && stores[owner] ? piece_mask[owner] : '0;
    assign bank_store[b] = piece_data[owner];
  end

  for (genvar p = 0; p < PIECES; p++) begin : g_grant
    logic shares_word;
    assign shares_word = taken[piece_bank[p]] && bank_row[piece_bank[p]] == piece_row[p];
    assign granted[p] = first[p] || (waiting[p] && !stores[p] && shares_word);
  end

  assign served = (waiting & ~granted) == '0;

  always_ff @(posedge clk) done <= stalled ? done | granted : '0;

  // ---- The DMA's lines, as the words that they span.
  logic [64*SPAN-1:0] landing_words;
  logic [8*SPAN-1:0] landing_mask, taken_mask;
  logic [63:0] lane_data[BUILT*LANES];
  logic [7:0] lane_written[BUILT*LANES];

  always_comb begin
    landing_words = '0;
    if (land_size != '0) landing_words = (64 * SPAN)'(land_data) << {land_address[2:0], 3'd0};
  end
  assign landing_mask = (8 * SPAN)'(low_bits(land_size)) << land_address[2:0];
  assign taken_mask = takes ? (8 * SPAN)'(low_bits(read_size)) << read_address[2:0] : '0;

  always_comb begin : gather_line
    logic [64*SPAN-1:0] words;
    logic [8*SPAN-1:0] written;
    logic [index_bits(BUILT*LANES)-1:0] lane;
    {read_data, read_written, words, written, lane} = '0;
    if (reads) begin
      for (int n = 0; n < SPAN; n++) begin
        lane = index_bits(BUILT * LANES)'(LANES * bank_of(word_of(read_address, n)) + n / BUILT);
        words[64*n+:64] = lane_data[lane];
        written[8*n+:8] = lane_written[lane];
      end
      read_data = LINE_BITS'(words >> {read_address[2:0], 3'd0});
      read_written = LINE_BYTES'(written >> read_address[2:0]) & low_bits(read_size);
    end
  end

  // Which word of a line's span falls in a lane of a bank. None does, from SPAN on.
  function automatic int place(input logic [31:0] address, input logic [BANK_BITS-1:0] bank,
                               input int lane);
    logic [BANK_BITS:0] ahead;
    ahead = {1'b0, bank} - {1'b0, bank_of(word_of(address, 0))};
    if (ahead[BANK_BITS]) ahead = ahead + (BANK_BITS + 1)'(BUILT);
    place = 32'(ahead[BANK_BITS-1:0]) + BUILT * lane;
  endfunction

  for (genvar b = 0; b < BUILT; b++) begin : g_bank
    logic [LANES*ROW_BITS-1:0] read_rows, land_rows;
    logic [LANES*8-1:0] taken_masks, land_masks, bank_written;
    logic [LANES*64-1:0] bank_read, bank_landing;

    for (genvar lane = 0; lane < LANES; lane++) begin : g_lane
      logic [31:0] read_at, land_at;
      assign read_at = place(read_address, BANK_BITS'(b), lane);
      assign land_at = place(land_address, BANK_BITS'(b), lane);
      assign read_rows[ROW_BITS*lane+:ROW_BITS] = row_of(word_of(read_address, read_at));
      assign land_rows[ROW_BITS*lane+:ROW_BITS] = row_of(word_of(land_address, land_at));
      assign taken_masks[8*lane+:8] = read_at < SPAN ? taken_mask[8*read_at[3:0]+:8] : '0;
      assign land_masks[8*lane+:8] = land_at < SPAN ? landing_mask[8*land_at[3:0]+:8] : '0;
      assign bank_landing[64*lane+:64] = landing_words[64*land_at[3:0]+:64];
      assign lane_data[LANES*b+lane] = bank_read[64*lane+:64];
      assign lane_written[LANES*b+lane] = bank_written[8*lane+:8];
    end

    cgra_bank #(.ROW_BITS(ROW_BITS), .LANES(LANES)) bank (
        .clk, .clear, .row(bank_row[b]), .store_mask(bank_mask[b]), .store_data(bank_store[b]),
        .data(bank_data[b]), .read_rows, .taken_masks, .read_data(bank_read),
        .read_written(bank_written), .land_rows, .land_masks, .land_data(bank_landing)
    );
  end
endmodule
