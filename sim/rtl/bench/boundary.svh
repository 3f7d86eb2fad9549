// A cluster is compiled once, as a model of its own, and the chip around it as another, so that a
// build takes no longer for more clusters. A cluster's outputs depend on its registers alone, which
// the harness checks; so the two models need to meet only at the clock's edges.
`ifndef BOUNDARY_SVH
`define BOUNDARY_SVH
`include "cgra_types.svh"

localparam int INPUT_BITS = 19 + $bits(launch_t) + GRANT_BITS + MEMORY_PORTS * LINE_BITS;
localparam int OUTPUT_BITS = 3 + BID_BITS + 2 * LINE_T_BITS;

`define CLUSTER_INPUTS {rst, cluster, launch, is_launched, released, grant, returning}
`define CLUSTER_OUTPUTS {halted, at_barrier, bid, dma_request, direct_bids, direct_request}
`endif
