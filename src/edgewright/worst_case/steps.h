/* One instruction, on one path. The cases come from the instruction table. */

#define TRY(attempt) do { const Outcome outcome = (attempt); if (outcome != GOING_ON) return outcome; } while (0)

#if VLEN
#include "vector_steps.h"
#endif

INLINE Outcome go_on(Explorer *e, Path *p) {
  Op *const next = p->op + p->op->size;
  move(e, p, p->op, next);
  for (Loop *loop = e->core->loops; HAS_HARDWARE_LOOPS && loop < e->core->loops + 2; loop++) {
    if (!loop->count || loop->end != next->pc) continue;
    if (!--loop->count) break;
    p->op = op_at(e->core, loop->start), p->rank = place_of(e, p->op)->rank;
    /* The simulator takes cycles back here, after which a core could meet its own last access to a bank. */
    p->cycles += IS_SYSTEM ? most(loop->back_edge_cycles, 0) : loop->back_edge_cycles;
    break;
  }
  return GOING_ON;
}

APART Outcome jump(Explorer *e, Path *p, Value target) {
  const Op *const from = p->op;
  Op *const to = op_at(e->core, target.lo), **const calls = e->calls[e->core->number];
  if (!is_exact(target)) return UNKNOWN_JUMP;
  if (!to || (from->rd != SINK && p->depth + 1 == DEPTHS)) return FAULTS;
  p->cycles += LANDING_CYCLES(to->pc, to);
  Op *const call = calls[p->depth];
  if (from->rd != SINK) calls[++p->depth] = p->op, p->op = to, p->rank = place_of(e, to)->rank;
  else if (from->traits & JUMPS_BY_REGISTER && call && to == call + call->size) p->depth--, move(e, p, call, to);
  else move(e, p, from, to);
  return GOING_ON;
}

INLINE Outcome take_branch(Explorer *e, Path *p, Value target) {
  p->cycles += CYCLES_TAKEN_BRANCH - 1;
  return jump(e, p, target);
}

/* Each side learns what it can of the two registers. */
APART Outcome branch(Explorer *e, Path *p, Relation relation, Value target) {
  const Op *const op = p->op;
  Value taken[2] = {p->x[op->rs1], p->x[op->rs2]}, passed[2] = {taken[0], taken[1]};
  if (!assume(relation, &taken[0], &taken[1])) return go_on(e, p);
  if (!assume(relation ^ 1, &passed[0], &passed[1])) return take_branch(e, p, target);
  Path *const other = copy_of(e, p);
  if (!other) return TOO_MANY_PATHS;
  other->x[op->rs1] = taken[0], other->x[op->rs2] = taken[1];
  TRY(take_branch(e, other, target));
  park(e, other);
  p->x[op->rs1] = passed[0], p->x[op->rs2] = passed[1];
  return go_on(e, p);
}

/* The simulator's own macros serve for what is not a function of registers, where their operands are known. */
#define ALL_KNOWN (is_exact(any_rs1) && is_exact(any_rs2) && is_exact(any_rs3))
#define IF_KNOWN(...) \
  if (ALL_KNOWN) { __VA_ARGS__; p->x[op->rd] = exactly(x[op->rd]); } else p->x[op->rd] = ANYTHING
#define MUST_KNOW(...) \
  if (!ALL_KNOWN) return UNKNOWN_SETTING; \
  IF_KNOWN(__VA_ARGS__)
#undef FAULT
#define FAULT(reason, address) return FAULTS
#undef HALT
#define HALT() return FAULTS
#undef ARM
#define ARM(level)
/* Floats are folded in the rounding mode that start-up left, so nothing may change it. */
#undef CSR
#define CSR(which, change) \
  if ((which) != MCYCLE && (which) != MHARTID) return UNKNOWN_SETTING; \
  p->x[op->rd] = (which) == MCYCLE ? ANYTHING : exactly(m->number)

INLINE Outcome step(Explorer *e, Path *p) {
  Machine *const m = e->core;
  Op *const op = p->op;
  int32_t *const x = m->x;
  const Value any_rs1 = p->x[op->rs1], any_rs2 = p->x[op->rs2], any_rs3 = p->x[op->rs3];
  const int32_t rs1 = any_rs1.lo, rs2 = any_rs2.lo, rs3 = any_rs3.lo, imm = op->imm, pc = op->pc, next_pc = pc + 2 * op->size;
  const uint32_t just_loaded = p->just_loaded;
  if (VLEN) p->just_loaded = 0;
  p->cycles += op->cycles;
  switch (op->kind) {
#include "cases.h"
    default: return FAULTS;
  }
  return go_on(e, p);
}
