/* Unicorn's hooks. They run too often to be written in Python. */
#include <stdint.h>

#include "tally.h"

static void stop(void *engine, Tally *tally, uint32_t reason, uint32_t pc) {
  tally->reason = reason;
  tally->pc = pc;
  tally->stop(engine);
}

void on_block(void *engine, uint64_t address, uint32_t length, Tally *tally) {
  const uint32_t offset = (uint32_t)address - tally->code_base, jumped = address != tally->end;
  if (tally->reason != RUNNING) return;
  tally->jumps += jumped;
  if (offset >= tally->code_size) {
    stop(engine, tally, OUTSIDE_CODE, address);
  } else if (jumped && tally->fuel < 0) { /* a branch's target is never inside an IT block, where Unicorn cannot stop */
    stop(engine, tally, OUT_OF_FUEL, address);
  } else {
    tally->runs[offset / 2]++;
    tally->lengths[offset / 2] = length;
    tally->fuel -= length;
    tally->start = address;
    tally->end = address + length;
  }
}

void on_breakpoint(void *engine, uint64_t address, uint32_t length, Tally *tally) {
  (void)length;
  if (address != tally->resumed && tally->reason == RUNNING) stop(engine, tally, AT_BREAKPOINT, address);
  tally->resumed = 1; /* no instruction is at an odd address */
}
