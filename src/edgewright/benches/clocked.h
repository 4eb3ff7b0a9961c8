// What every harness of RTL has.
#include "Vtop.h"

static Vtop top;
static uint64_t now;
static bool stalls = true;

static uint32_t dice(uint32_t sides) {
  static uint32_t state = 1;
  state = state * 1664525u + 1013904223u;
  return (state >> 16) % sides;
}

static void pulse_reset() {
  for (int level : {1, 0, 0, 1})
    for (int clock : {0, 1, 0}) top.rst_ni = level, top.clk_i = clock, top.eval();
}
