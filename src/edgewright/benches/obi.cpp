// RTL with two OBI ports as a model of a unit: one takes its registers, and through the other it reaches memory.
// The memory stalls at random, so that a design which ignores its handshake is caught.
#include "Vtop.h"

static Vtop top;
static uint32_t dice = 1;

// Gives whether the register port took its request in this cycle.
static bool tick() {
  dice = dice * 1664525u + 1013904223u;
  top.mem_gnt_i = dice >> 30 != 0, top.eval();
  const bool taken = top.reg_req_i && top.reg_gnt_o, moves = top.rst_ni && top.mem_req_o && top.mem_gnt_i;
  uint32_t word = 0;
  for (uint32_t byte = 0, at = top.mem_addr_o & ~3u; moves && byte < 4; byte++) {
    if (!(top.mem_be_o >> byte & 1)) continue;
    if (top.mem_we_o) memory_store(at + byte, top.mem_wdata_o >> 8 * byte);
    else word |= (uint32_t)memory_load(at + byte) << 8 * byte;
  }
  top.clk_i = 1, top.eval();
  top.mem_rvalid_i = moves, top.mem_rdata_i = word, top.clk_i = 0, top.eval();
  return taken;
}

static uint32_t access_register(uint32_t offset, uint32_t value, bool writes) {
  top.reg_req_i = 1, top.reg_addr_i = offset, top.reg_we_i = writes, top.reg_wdata_i = value;
  while (!tick()) {}
  top.reg_req_i = 0, top.eval();
  while (!top.reg_rvalid_o) tick();
  return top.reg_rdata_o;
}

void unit_reset(void) {
  top.reg_req_i = 0;
  for (int level : {1, 0, 0, 1}) top.rst_ni = level, top.eval(), tick();
}

void unit_write(uint32_t offset, uint32_t value) { access_register(offset, value, true); }

uint32_t unit_read(uint32_t offset) { return access_register(offset, 0, false); }
