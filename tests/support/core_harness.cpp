// The CV32E40P's own RTL on memories that answer every request in the next cycle.
#include <cstdint>
#include <cstring>
#include <vector>

#include "Vtop.h"

struct Memory {
  uint32_t base, size;
  uint8_t *bytes;
};

struct Core {
  Vtop top;
  std::vector<Memory> memories;
  uint32_t nowhere = 0, handler = 0;

  uint8_t *word_at(uint32_t address) {
    for (const Memory &memory : memories)
      if ((address & ~3u) - memory.base < memory.size) return memory.bytes + ((address & ~3u) - memory.base);
    return reinterpret_cast<uint8_t *>(&nowhere);
  }

  // Gives whether it asked for the trap handler's first word.
  bool tick() {
    const bool fetches = top.instr_req_o, moves = top.data_req_o, traps = fetches && top.instr_addr_o == handler;
    uint32_t instruction = 0, data = 0;
    if (fetches) memcpy(&instruction, word_at(top.instr_addr_o), 4);
    if (moves) memcpy(&data, word_at(top.data_addr_o), 4);
    for (int byte = 0; byte < 4 && moves && top.data_we_o; byte++)
      if (top.data_be_o >> byte & 1) word_at(top.data_addr_o)[byte] = top.data_wdata_o >> 8 * byte;
    top.clk_i = 1, top.eval();
    top.instr_rvalid_i = fetches, top.instr_rdata_i = instruction, top.data_rvalid_i = moves, top.data_rdata_i = data;
    top.clk_i = 0, top.eval();
    return traps;
  }
};

extern "C" {
void *core_new(uint32_t entry, uint32_t handler) {
  Core *const core = new Core;
  Vtop &top = core->top;
  core->handler = top.mtvec_addr_i = handler, top.boot_addr_i = entry;
  top.instr_gnt_i = top.data_gnt_i = top.pulp_clock_en_i = 1;
  for (int level : {1, 0, 0, 1}) top.rst_ni = level, top.eval(), core->tick();
  top.fetch_enable_i = 1;
  return core;
}

void core_map(void *core, uint32_t base, uint32_t size, uint8_t *bytes) {
  static_cast<Core *>(core)->memories.push_back({base, size, bytes});
}

// The cycles until the next trap, or 0 if there is none in so many.
uint64_t core_run(void *core, uint64_t most) {
  for (uint64_t cycles = 1; cycles <= most; cycles++)
    if (static_cast<Core *>(core)->tick()) return cycles;
  return 0;
}
}
