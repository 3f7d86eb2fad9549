// Clocks the models of the chip and its clusters, and plays main memory. cosim.py calls the
// bench_* functions. The build defines the sizes in capitals.
//
// The Verilog works on the program's real memory. The simulator beside it works on a shadow, which
// gets each line just before the Verilog uses it, and is compared with it after the cycle.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "Vchip.h"
#include "Vchip__Dpi.h"
#include "Vcluster.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

namespace {

enum Outcome { GOES_ON, DONE, COMBINATIONAL };

// A port is an integer or an array of words; both are little-endian bytes here.
template <typename Port>
uint8_t* bytes_of(Port& port) {
  return reinterpret_cast<uint8_t*>(&port);
}

struct Bench {
  VerilatedContext context;
  std::unique_ptr<Vchip> chip;
  std::vector<std::unique_ptr<Vcluster>> clusters;
#if VM_TRACE
  VerilatedVcdC waveform;
#endif
  uint8_t* memory;
  uint8_t* shadow;
  uint8_t* probes;
  std::vector<uint64_t> used_lines;  // in the latest cycle
  std::vector<std::array<uint8_t, LINE_BYTES * MEMORY_PORTS>> returning{MEMORY_LATENCY};
  uint64_t cycle = 0;
  bool outputs_followed_inputs = false;

  Bench(uint8_t* memory, uint8_t* shadow, uint8_t* probes)
      : memory(memory), shadow(shadow), probes(probes) {
    context.threads(1);
    context.traceEverOn(VM_TRACE);
    chip = std::make_unique<Vchip>(&context, "chip");
    for (int n = 0; n < CLUSTERS; ++n) {
      const std::string name = "cluster" + std::to_string(n);
      clusters.push_back(std::make_unique<Vcluster>(&context, name.c_str()));
      clusters.back()->eval();
    }
    chip->clk = 1;
    chip->eval();
  }

  void set_clock(bool level) {
    chip->clk = level;
    chip->eval();
#if VM_TRACE
    waveform.dump(2 * cycle + level);
#endif
  }

  void serve_port(int port, uint8_t* reply) {
    const bool reads = chip->memory_read >> port & 1, writes = chip->memory_write >> port & 1;
    uint64_t address, mask;
    std::memcpy(&address, bytes_of(chip->memory_address) + sizeof address * port, sizeof address);
    std::memcpy(&mask, bytes_of(chip->memory_write_mask) + sizeof mask * port, sizeof mask);
    std::memset(reply, 0, LINE_BYTES);
    if (!(reads || writes) || address < MEMORY_START || address >= MEMORY_END) return;

    uint8_t* line = memory + address;
    if (std::find(used_lines.begin(), used_lines.end(), address) == used_lines.end()) {
      used_lines.push_back(address);
      std::memcpy(shadow + address, line, LINE_BYTES);
    }
    if (reads) std::memcpy(reply, line, LINE_BYTES);
    const uint8_t* data = bytes_of(chip->memory_write_data) + LINE_BYTES * port;
    for (int byte = 0; writes && byte < LINE_BYTES; ++byte)
      if (mask >> byte & 1) line[byte] = data[byte];
  }

  Outcome step();
};

// The bench whose clock is turning, for the calls that come from its proxies.
thread_local Bench* turning;

Outcome Bench::step() {
  turning = this;
  auto& lines = returning[cycle % MEMORY_LATENCY];
  std::memcpy(bytes_of(chip->memory_read_data), lines.data(), lines.size());
  set_clock(false);
  const bool done = chip->launch_done;
  used_lines.clear();
  for (int port = 0; port < MEMORY_PORTS && !chip->rst; ++port)
    serve_port(port, lines.data() + LINE_BYTES * port);
  set_clock(true);
  ++cycle;
  return outputs_followed_inputs ? COMBINATIONAL : done ? DONE : GOES_ON;
}

}  // namespace

void drive_cluster(int number, const svBitVecVal* inputs) {
  Vcluster& cluster = *turning->clusters[number];
  const auto before = cluster.outputs;
  std::memcpy(bytes_of(cluster.inputs), inputs, sizeof cluster.inputs);
  cluster.clk = 0;
  cluster.eval();
  if (std::memcmp(&before, &cluster.outputs, sizeof before)) turning->outputs_followed_inputs = true;
}

void clock_cluster(int number, svBitVecVal* outputs) {
  Vcluster& cluster = *turning->clusters[number];
  cluster.clk = 1;
  cluster.eval();
  std::memcpy(outputs, &cluster.outputs, sizeof cluster.outputs);
  std::memcpy(turning->probes + number * sizeof cluster.probes, &cluster.probes,
              sizeof cluster.probes);
}

#pragma GCC visibility push(default)
extern "C" {

void* bench_open(uint8_t* memory, uint8_t* shadow, uint8_t* probes, const char* waveform) {
  Bench* bench = new Bench(memory, shadow, probes);
#if VM_TRACE
  bench->chip->trace(&bench->waveform, 99);
  for (auto& cluster : bench->clusters) cluster->trace(&bench->waveform, 99);
  bench->waveform.open(waveform);
#endif
  return bench;
}

void bench_close(void* handle) {
  Bench* bench = static_cast<Bench*>(handle);
  // A model that is destroyed signs off from the thread's context, which must be its own.
  Verilated::threadContextp(&bench->context);
  delete bench;
}

void bench_reset(void* handle) {
  Bench* bench = static_cast<Bench*>(handle);
  bench->chip->rst = 1;
  bench->step();
  bench->step();
  bench->chip->rst = 0;
}

void bench_launch(void* handle, uint64_t program, uint64_t instructions, uint64_t arguments,
                  uint64_t argument_count, uint64_t clusters) {
  Bench* bench = static_cast<Bench*>(handle);
  Vchip& chip = *bench->chip;
  chip.launch_program = program;
  chip.launch_instructions = instructions;
  chip.launch_arguments = arguments;
  chip.launch_argument_count = argument_count;
  chip.launch_clusters = clusters;
  chip.launch_valid = 1;
  bench->step();
  chip.launch_valid = 0;
}

int bench_step(void* handle) { return static_cast<Bench*>(handle)->step(); }

// The first address in the latest cycle's lines where memory and shadow differ, or 0.
uint64_t bench_difference(void* handle) {
  const Bench* bench = static_cast<Bench*>(handle);
  for (uint64_t line : bench->used_lines)
    for (uint64_t address = line; address < line + LINE_BYTES; ++address)
      if (bench->memory[address] != bench->shadow[address]) return address;
  return 0;
}
}
#pragma GCC visibility pop
