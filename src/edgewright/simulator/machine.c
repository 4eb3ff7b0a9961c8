/* A predecoding, direct-threaded interpreter. The files that it includes come from the instruction table. */
#include "core.h"
#include "floats.h"
#include "machine.h"
#include "observers.h"
#include "units.h"

enum { UNDEFINED, BREAKPOINT, FIRST_KIND };
enum { LOADS = 1, JUMPS = 2, JUMPS_BY_REGISTER = 4, NOT_IN_LOOPS = 8, LOOP_CHECKED = 16, JUMPS_ALWAYS = 32 };
enum { SINK = 64 };

static void decode(Op *op, int64_t word) {
#include "decoder.h"
}

static int uses(const Op *op, int reg) { return op->rs1 == reg || op->rs2 == reg || op->rs3 == reg; }

/* The cycles for which `next` waits, when it comes straight after `op`. */
static int stall(const Op *op, const Op *next) {
  const int overwrites = op->traits & LOADS && !(next->traits & LOADS) && next->rd == op->rd && op->rd != SINK;
  if (op->traits & JUMPS) return 0;
  if (!uses(next, op->rd)) return overwrites ? CYCLES_LOAD_OVERWRITE : 0;
  return (op->traits & LOADS ? CYCLES_LOAD_USE : 0) + (next->traits & JUMPS_BY_REGISTER ? CYCLES_JUMP_REGISTER : 0);
}

/* A jump's register is not forwarded, so it also waits for a load two instructions before, as in most epilogues. */
static int late_stall(const Op *op, const Op *next, const Op *jump) {
  const int waits = op->traits & LOADS && jump->traits & JUMPS_BY_REGISTER && uses(jump, op->rd);
  const int hidden = next->traits & JUMPS || next->cycles > 1 || stall(op, next) || stall(next, jump);
  return waits && !hidden ? CYCLES_JUMP_REGISTER : 0;
}

void machine_decode(Machine *m, const uint8_t *code) {
  const uint32_t count = m->code_size / 2;
  for (uint32_t n = 0; n < count + 2; n++) {
    Op *op = &m->code[n];
    *op = (Op){.pc = m->code_base + 2 * n, .size = n < count && (code[2 * n] & 3) == 3 ? 2 : 1};
    if (n + op->size <= count && (HAS_COMPRESSED || n % 2 == 0)) {
      uint32_t word = 0;
      __builtin_memcpy(&word, code + 2 * n, 2 * op->size);
      decode(op, word);
    }
    op->handler = op->kind;
    op->rd = op->rd ? op->rd : SINK;
  }
  /* Whether the next instruction has to wait for this one is known in advance, so this one pays for it. */
  for (Op *op = m->code; op < m->code + count; op++) {
    const Op *next = op + op->size;
    const int hides = op->cycles > CYCLES_HIDDEN_JUMP && !(op->traits & JUMPS) && next->traits & JUMPS_ALWAYS && !stall(op, next);
    op->cycles -= hides * CYCLES_HIDDEN_JUMP;
    op->cycles += stall(op, next) + (next < m->code + count ? late_stall(op, next, next + next->size) : 0);
    if (op->traits & JUMPS_BY_REGISTER && op->rd == op->rs1) op->cycles += CYCLES_JUMP_REGISTER; /* for its own link */
  }
}

static Op *op_at(const Machine *m, uint32_t address) {
  const uint32_t offset = address - m->code_base;
  return offset <= m->code_size && offset % 2 == 0 ? m->code + offset / 2 : 0;
}

void machine_break_at(Machine *m, uint32_t address) { op_at(m, address)->handler = BREAKPOINT; }

/* The hardware does not check the rules for its loops, and would go wrong silently. */
static int is_legal_body(const Op *first, const Op *end) {
  if (!first || !end || first->pc % 4 || end->pc % 4 || end - first < 6) return 0;
  for (const Op *op = first; op < end; op += 2)
    if (op->size != 2 || op->traits & (JUMPS | NOT_IN_LOOPS)) return 0;
  return 1;
}

static int is_in_loop(const Loop *loop, uint32_t address) {
  return loop->count && loop->start <= address && address < loop->end;
}

static int is_legal_nest(const Loop *inner, const Loop *outer) {
  if (!inner->count || !outer->count || inner->end <= outer->start || outer->end <= inner->start) return 1;
  return outer->start <= inner->start && inner->end + 8 <= outer->end;
}

/* Gives a loop its count, if that is legal. A setup instruction fixes its own body, so that is checked only once. */
static int begin_loop(Machine *m, Loop *loop, uint32_t count, Op *setup) {
  const Op *const first = op_at(m, loop->start), *const end = op_at(m, loop->end);
  loop->count = count;
  if (!setup && !count) return 1;
  if (!(setup && setup->traits & LOOP_CHECKED) && !is_legal_body(first, end)) return 0;
  if (setup) setup->traits |= LOOP_CHECKED;
  /* The last instruction has paid for the one after the loop, not for the first. */
  loop->back_edge_cycles = stall(end - 2, first) - stall(end - 2, end);
  return is_legal_nest(&m->loops[0], &m->loops[1]);
}

static int enters_loop_midway(const Machine *m, uint32_t to) {
  const Loop *const inner = &m->loops[0], *const outer = &m->loops[1];
  return (is_in_loop(inner, to) && to != inner->start) || (is_in_loop(outer, to) && to != outer->start);
}

static uint32_t *control_register(Machine *m, int32_t number, uint32_t *mask) {
  *mask = number == 1 ? 31 : number == 2 ? 7 : ~0u;
  return number == 1 ? &m->flags : number == 2 ? &m->rounding : number == 0x300 ? &m->status : 0;
}

static inline int is_owned(System *s, const Owner *owners, int count, int writes) {
  uint32_t other = rival(&s->knowledge, owners, writes);
  if (!other) other = rival(&s->knowledge, owners + count - 1, writes);
  if (other) s->fault_detail = LANE_OF(other);
  return other != 0;
}

/* What a jump loses where it lands, an access that crosses a word, and one that waits for its memory. */
#define LANDING_CYCLES(to, op) (((to) & 2 && (op)->size == 2) * CYCLES_MISALIGNED_TARGET)
#define CROSSING_CYCLES(at, size) (((at) % 4 + (size) > 4) * CYCLES_MISALIGNED_ACCESS)
#define MEMORY_CYCLES(region, size, writes) ((region)->wait_cycles * (size) / 4 + ((writes) ? 0 : (region)->latency))

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define STOP(reason) do { stop = reason; goto stopped; } while (0)
/* The instruction is taken back, so that it neither counts nor has happened. */
#define STOP_BEFORE(reason) do { \
    instructions--, cycles -= op->cycles, energy -= op->femtojoules; \
    if (OBSERVED) heat->runs--; \
    STOP(reason); \
  } while (0)
#define FAULT(reason, address) do { m->fault_address = (address); STOP_BEFORE(reason); } while (0)
/* The numbered asm keeps each handler's own jump, which the host predicts far better than a shared one. */
#define RUN(slot) do { \
    const void *label = handlers[op->slot]; \
    if (OBSERVED) heat->cycles += cycles - began, began = cycles, heat = m->system->seen.heat + (op - m->code), heat->runs++; \
    instructions++, cycles += op->cycles, energy += op->femtojoules; \
    __asm__ volatile("" : "+r"(label) : "i"(__COUNTER__)); \
    goto *label; \
  } while (0)
#define OPERANDS(halfwords) \
  enum { SIZE = halfwords }; \
  __attribute__((unused)) const int32_t rs1 = x[op->rs1], rs2 = x[op->rs2], rs3 = x[op->rs3], imm = op->imm, \
                                        pc = op->pc, next_pc = op->pc + 2 * SIZE
#define NEXT do { \
    op += SIZE; \
    if (HAS_HARDWARE_LOOPS && SIZE == 2 && (UNLIKELY(op == ends[0]) || UNLIKELY(op == ends[1]))) goto loop_end; \
    RUN(handler); \
  } while (0)
#define HALT() do { op += SIZE; STOP(HALTED); } while (0)

#define JUMP(address) do { \
    const uint32_t to = (address); \
    if (to - m->code_base >= m->code_size) FAULT(BAD_JUMP, to); \
    if (HAS_HARDWARE_LOOPS && (ends[0] || ends[1]) && enters_loop_midway(m, to)) FAULT(BAD_LOOP, to); \
    op = m->code + (to - m->code_base) / 2; \
    if (CYCLES_MISALIGNED_TARGET) cycles += LANDING_CYCLES(to, op); \
    if (cycles >= until && op->handler != BREAKPOINT) STOP(OUT_OF_CYCLES); \
    RUN(handler); \
  } while (0)
#define BRANCH(condition, address) if (condition) { cycles += CYCLES_TAKEN_BRANCH - 1; JUMP(address); }

#define HOLDS(region, size_) (at - (region).base < (region).size - ((size_) - 1))
/* Past the last memory lies the bus. A core that must wait at the barrier takes its load back. */
#define ACCESS(type, writes) \
  const Region *region = m->regions; \
  if (UNLIKELY(!HOLDS(*region, sizeof value))) \
    do region++; while (region->size && !HOLDS(*region, sizeof value)); \
  if (UNLIKELY(!region->size)) { \
    if (!IS_SYSTEM || sizeof value != 4 || at % 4) FAULT(writes ? BAD_STORE : BAD_LOAD, at); \
    uint32_t word = value; \
    m->cycles = cycles; \
    const Stop outcome = access_bus(m, at, &word, writes); \
    if (outcome != HALTED) FAULT(outcome, at); \
    cycles = m->cycles, value = (type)word; \
  } else { \
    if (UNLIKELY(writes && !region->writable)) FAULT(BAD_STORE, at); \
    if (UNLIKELY(at % sizeof value)) { \
      if (!HAS_MISALIGNED_ACCESS) FAULT(MISALIGNED, at); \
      cycles += CROSSING_CYCLES(at, sizeof value); \
    } \
    if (IS_SYSTEM && m->system->running && is_owned(m->system, region->owners + (at - region->base), sizeof value, writes)) \
      FAULT(OWNED, at); \
    if (IS_SYSTEM && region->banks) cycles = take_bank(m->system, region, at, cycles); \
    cycles += touch(m, region, at, sizeof value); \
    cycles += MEMORY_CYCLES(region, sizeof value, writes); \
    energy += region->femtojoules * sizeof value; \
    if (writes) __builtin_memcpy(region->bytes + (at - region->base), &value, sizeof value); \
    else __builtin_memcpy(&value, region->bytes + (at - region->base), sizeof value); \
  }
#define LOAD(type, address) \
  const uint32_t at = (address); \
  type value = 0; \
  ACCESS(type, 0) \
  const int32_t loaded = value
#define STORE(type, address, stored) \
  const uint32_t at = (address); \
  type value = (type)(stored); \
  ACCESS(type, 1)

#define ROUNDED(function, ...) do { \
    const int mode = imm == 7 ? (int)m->rounding : imm; \
    if (mode > TO_LARGER) FAULT(BAD_INSTRUCTION, pc); \
    x[op->rd] = function(&m->flags, mode, __VA_ARGS__); \
  } while (0)
#define EXECUTE_OUTSIDE() do { \
    const int32_t operands[] = {rs1, rs2, rs3}; \
    uint64_t now = cycles; \
    if (!m->system->execute_outside(imm, operands, &x[op->rd], &now)) FAULT(FAILED_OUTSIDE, pc); \
    cycles = now; \
  } while (0)
enum { MCYCLE = 0xB00, MHARTID = 0xF14 };
#define CSR(number, change) do { \
    if ((number) == MCYCLE || (number) == MHARTID) { \
      x[op->rd] = (number) == MCYCLE ? (uint32_t)cycles : own_number; \
      break; \
    } \
    uint32_t mask, *const place = control_register(m, number, &mask); \
    if ((number) >= 1 && (number) <= 3 ? !HAS_FLOATS : !place) FAULT(BAD_INSTRUCTION, pc); \
    const uint32_t old = place ? *place : m->rounding << 5 | m->flags, changed = (change); \
    if (place) *place = changed & mask; \
    else m->flags = changed & 31, m->rounding = changed >> 5 & 7; \
    x[op->rd] = old; \
  } while (0)

#define ARM(level) (ends[level] = m->loops[level].count ? op_at(m, m->loops[level].end) : 0)
#define LOOP_RULE(holds) if (!(holds)) FAULT(BAD_LOOP, pc)
#define LOOP_BOUND(level, bound, address) do { \
    const uint32_t to = (address); \
    LOOP_RULE(!m->loops[level].count && to % 4 == 0); \
    m->loops[level].bound = to; \
  } while (0)
#define LOOP_START(level, address) LOOP_BOUND(level, start, address)
#define LOOP_END(level, address) LOOP_BOUND(level, end, address)
#define LOOP_COUNT(level, times) do { \
    LOOP_RULE(!is_in_loop(&m->loops[level], pc) && begin_loop(m, &m->loops[level], times, 0)); \
    ARM(level); \
  } while (0)
#define LOOP_SETUP(level, words, times) do { \
    LOOP_START(level, next_pc); \
    LOOP_END(level, pc + 4 * (words)); \
    LOOP_RULE(begin_loop(m, &m->loops[level], times, op)); \
    ARM(level); \
  } while (0)

#if VLEN
#include "vectors.h"
#endif

static Stop machine_run(Machine *m, uint64_t until) {
  static const void *const handlers[] = {&&undefined, &&breakpoint,
#include "labels.h"
  };
  int32_t *const x = m->x;
  const uint32_t own_number = m->number;
  uint64_t instructions = m->instructions, cycles = m->cycles, energy = m->femtojoules;
  Op *op = op_at(m, m->pc), *ends[2];
  Heat *heat = m->system->seen.heat;
  uint64_t began = cycles;
  Stop stop;
  if (!op) return m->fault_address = m->pc, BAD_JUMP;
  ARM(0);
  ARM(1);
  RUN(kind);

#include "handlers.h"

loop_end: {
  Loop *const loop = &m->loops[op != ends[0]];
  if (--loop->count) {
    op = m->code + (loop->start - m->code_base) / 2;
    cycles += loop->back_edge_cycles;
    if (cycles >= until && op->handler != BREAKPOINT) STOP(OUT_OF_CYCLES);
  } else if (op == ends[0]) ends[0] = 0;
  else ends[1] = 0;
  RUN(handler);
}
undefined:
  FAULT(BAD_INSTRUCTION, op->pc);
breakpoint:
  STOP_BEFORE(AT_BREAKPOINT);
stopped:
  if (OBSERVED) heat->cycles += cycles - began;
  m->pc = op->pc;
  m->instructions = instructions, m->cycles = cycles, m->femtojoules = energy;
  return stop;
}

enum { SLICE = 200 };

/* The core that is furthest behind runs for a slice. A barrier lets all go when the last one arrives. */
Stop system_run(System *s, uint64_t until) {
  for (;;) {
    Machine *next = 0;
    uint32_t awake = 0;
    uint64_t latest = 0;
    for (Machine *m = s->cores; m < s->cores + s->core_count; m++) {
      if (!m->at_barrier && (awake++, !next || m->cycles < next->cycles)) next = m;
      latest = m->cycles > latest ? m->cycles : latest;
    }
    if (!next) {
      for (Machine *m = s->cores; m < s->cores + s->core_count; m++)
        sleep_until(m, latest + BARRIER_CYCLES), m->at_barrier = 0, m->released = 1;
      continue;
    }
    s->fault_core = next->number;
    if (next->cycles >= until) return OUT_OF_CYCLES;
    const Stop stop = machine_run(next, awake > 1 ? next->cycles + SLICE : until);
    if (stop == AT_BARRIER) next->at_barrier = 1;
    else if (stop != OUT_OF_CYCLES) return stop;
  }
}
