// The RTL's clock catches up with the core's whenever the core turns to it. That is enough, since a program without
// races touches a unit's bytes only between a wait and a launch.
#define REQUESTS_FOLLOW_INPUTS 0
#include "clocked.h"

int rtl_fault;
uint64_t rtl_busy_cycles, rtl_instructions;

static bool holds(bool condition, RtlFault otherwise) {
  if (!condition && !rtl_fault) rtl_fault = otherwise;
  return !rtl_fault;
}

#if ON_BUS
#include "obi.h"

enum { MOST_STALLED = 100000000 };

int rtl_access(uint32_t address, uint32_t *value, int writes, uint64_t *cycle) {
  const uint64_t before = now, was_busy = top.busy_o;
  while (now + 1 < *cycle && (top.busy_o || unanswered)) tick();
  rtl_busy_cycles += now - before;
  const uint64_t asked = now = std::max(now, *cycle - 1);
  holds(access_register(address, value, writes, MOST_STALLED), NO_ANSWER);
  rtl_busy_cycles += (was_busy && top.busy_o) * (now - asked), *cycle = now;
  return holds(!top.error_o, RAISED_ERROR) && holds(!bench_strayed, LEFT_MEMORY) && holds(!bench_broke_handshake, BROKE_HANDSHAKE);
}
#else
static void empty_bus() {}

int rtl_access(uint32_t, uint32_t *, int, uint64_t *) { return 0; }
#endif

#if INSTRUCTIONS
enum { MOST_WAITED = 20000, NOT_OURS = 0x13 };

static uint32_t next_id;
static uint64_t core_cycles;

static void clock_coprocessor() {
#if ON_BUS
  tick();
#else
  top.eval(), top.clk_i = 1, top.eval(), top.clk_i = 0;
#endif
  top.x_commit_valid_i = 0, core_cycles++;
}

static void commit(uint32_t id, bool kill) { top.x_commit_valid_i = 1, top.x_commit_id_i = id, top.x_commit_kill_i = kill; }

static void idle_at_random() {
  while (stalls && !dice(3)) holds(!top.x_result_valid_o, BROKE_XIF), clock_coprocessor();
}

// With stalls, operands are wrong until they are valid.
static uint32_t issue(uint32_t word, const int32_t *operands, bool commits_at_once) {
  const uint32_t id = next_id++ % 16;
  top.x_issue_valid_i = top.x_register_valid_i = 1, top.x_issue_instr_i = word, top.x_issue_id_i = id;
  top.x_register_rs_valid_i = 0;
  for (int waited = 0; holds(waited < MOST_WAITED, NO_ANSWER); waited++) {
    top.x_register_rs_valid_i |= stalls ? dice(8) : 7;
    for (int n = 0; n < 3; n++) top.x_register_rs_i[n] = operands[n] ^ (top.x_register_rs_valid_i >> n & 1 ? 0 : 0x5A5A5A5A);
    top.eval();
    const bool taken = top.x_issue_ready_o;
    if (taken) holds(top.x_issue_accept_o == (word != NOT_OURS) && top.x_register_ready_o, BROKE_XIF);
    if (taken && commits_at_once) commit(id, false);
    clock_coprocessor();
    if (taken) break;
  }
  top.x_issue_valid_i = top.x_register_valid_i = 0;
  return id;
}

// With stalls, it is first issued on a wrong path and killed, and is committed late, perhaps by a newer instruction.
int rtl_execute(uint32_t word, const int32_t *operands, int32_t *result, uint64_t *cycle) {
  core_cycles = 0, rtl_instructions++;
  if (stalls && !dice(4)) {
    const int32_t wrong[] = {operands[1], ~operands[2], operands[0]};
    const uint32_t older = dice(2) ? issue(NOT_OURS, wrong, false) : next_id % 16;
    issue(word, wrong, false), idle_at_random(), commit(older, true), clock_coprocessor();
  }
  const bool at_once = !stalls || dice(2);
  const uint32_t id = issue(word, operands, at_once);
  top.x_result_ready_i = 0;
  if (!at_once) {
    if (dice(2)) commit(issue(NOT_OURS, operands, false), true), clock_coprocessor();
    idle_at_random(), commit(dice(2) ? id : issue(NOT_OURS, operands, false), false), clock_coprocessor();
  }
  for (int waited = 0; (!top.x_result_valid_o || (stalls && dice(2))) && holds(waited < MOST_WAITED, NO_ANSWER); waited++)
    clock_coprocessor();
  *result = top.x_result_data_o, top.x_result_ready_i = 1;
  holds(top.x_result_id_o == id && top.x_result_rd_o == (word >> 7 & 31) && top.x_result_we_o, BROKE_XIF);
  *cycle += core_cycles - 1;
  return !rtl_fault;
}
#else
int rtl_execute(uint32_t, const int32_t *, int32_t *, uint64_t *) { return 0; }
#endif

void rtl_reset(int with_stalls) {
  stalls = with_stalls, now = rtl_busy_cycles = rtl_instructions = bench_strayed = bench_broke_handshake = 0, rtl_fault = SOUND;
  empty_bus(), pulse_reset();
}
