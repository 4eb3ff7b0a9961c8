/* The vector unit: its control registers, and a runner for each family of the rows in rvv.py. */
#include "vector_plans.h"
#include "vector_memory.h"

typedef uint32_t Splat __attribute__((vector_size(16)));

/* Results go through a buffer, from which the active ones are taken. */
static __attribute__((noinline)) void some_lanes(Machine *m, const VectorPlan *plan, const uint8_t *b) {
  uint8_t results[VLEN + 32], carries[VLEN + 8], saturated[VLEN + 8];
  const int flags = plan->row->flags, masked = plan->masked && !(flags & CARRIES);
  if (flags & CARRIES)
    for (uint32_t i = 0; i < ceiling(plan->count, 8) * 8; i++) carries[i] = plan->masked && bit_of(V0, i);
  ((Kernel *)plan->kernel)(results, VS2, b, flags & CARRIES ? carries : VD, plan->count, plan->b_size != 0,
                           m->vector.rounding, saturated);
  if (!masked && plan->d_size && !(flags & SATURATES)) return copy_bytes(VD, results, plan->count * plan->d_size);
  for (uint32_t i = 0; i < plan->count; i++) {
    if (masked && !bit_of(V0, i)) continue;
    if (flags & SATURATES) m->vector.saturated |= saturated[i];
    if (plan->d_size) set_element(VD, i, plan->d_size, element_of(results, i, plan->d_size));
    else set_bit(VD, i, results[i]);
  }
}

RUNNER(lanes) {
  static const uint32_t kept[] = {0xff, 0xffff, ~0u}, repeats[] = {0x01010101, 0x00010001, 1};
  const uint32_t sew = m->vector.setting >> 3 & 3;
  const Splat splat = (Splat){0} + (SCALAR_OPERAND & kept[sew]) * repeats[sew];
  const uint8_t *const b = plan->b_size ? VS1 : (const uint8_t *)&splat;
  if (!plan->direct) return some_lanes(m, plan, b), HALTED;
  uint8_t saturated[VLEN];
  ((Kernel *)plan->kernel)(VD, VS2, b, VD, plan->count, plan->b_size != 0, m->vector.rounding, saturated);
  if (plan->row->flags & SATURATES && !m->vector.saturated)
    for (uint32_t i = 0; i < plan->count / 4; i++) m->vector.saturated |= element_of(saturated, i, 4) != 0;
  return HALTED;
}

RUNNER(fold) {
  if (plan->count) ((Kernel *)plan->kernel)(VD, VS2, VS1, plan->masked ? V0 : 0, plan->count, 0, 0, 0);
  return HALTED;
}

RUNNER(logic) {
  uint8_t results[VLENB];
  ((Kernel *)plan->kernel)(results, VS2, VS1, VD, ceiling(plan->count, 8), 1, 0, 0);
  copy_bytes(VD, results, plan->count / 8);
  EACH_ACTIVE(i, plan->count / 8 * 8) set_bit(VD, i, bit_of(results, i));
  return HALTED;
}

RUNNER(count) {
  m->x[op->rd] = 0;
  EACH_ACTIVE(i, 0) m->x[op->rd] += bit_of(VS2, i);
  return HALTED;
}

static uint32_t first_set(const Machine *m, const VectorPlan *plan) {
  EACH_ACTIVE(i, 0) if (bit_of(VS2, i)) return i;
  return ~0u;
}

RUNNER(find) { return m->x[op->rd] = first_set(m, plan), HALTED; }

/* In the field of vs1, bit 0 asks for the elements before the first that is set, and bit 1 for that one. */
RUNNER(mark_first) {
  const uint32_t first = first_set(m, plan);
  EACH_ACTIVE(i, 0) set_bit(VD, i, i < first ? plan->immediate & 1 : i == first && plan->immediate & 2);
  return HALTED;
}

RUNNER(iota) {
  uint32_t sum = 0;
  EACH_ACTIVE(i, 0) set_element(VD, i, plan->d_size, sum), sum += bit_of(VS2, i);
  return HALTED;
}

RUNNER(number) {
  EACH_ACTIVE(i, 0) set_element(VD, i, plan->d_size, i);
  return HALTED;
}

RUNNER(extract) {
  const uint32_t spare = 32 - 8 * plan->a_size;
  return m->x[op->rd] = (int32_t)(element_of(VS2, 0, plan->a_size) << spare) >> spare, HALTED;
}

RUNNER(insert) {
  EACH_ACTIVE(i, 0) set_element(VD, i, plan->d_size, SCALAR_OPERAND);
  return HALTED;
}

/* Element `n` of vs2, which is zero past the end of its group. */
static inline uint32_t source(const Machine *m, const VectorPlan *plan, uint64_t n) {
  return n < vlmax_of(m->vector.setting) ? element_of(VS2, n, plan->a_size) : 0;
}

RUNNER(slide_up) {
  const uint32_t offset = SCALAR_OPERAND;
  EACH_ACTIVE(i, offset) set_element(VD, i, plan->d_size, element_of(VS2, i - offset, plan->a_size));
  return HALTED;
}

RUNNER(slide_down) {
  const uint64_t offset = SCALAR_OPERAND;
  EACH_ACTIVE(i, 0) set_element(VD, i, plan->d_size, source(m, plan, i + offset));
  return HALTED;
}

RUNNER(push_first) {
  EACH_ACTIVE(i, 0) set_element(VD, i, plan->d_size, i ? source(m, plan, i - 1) : SCALAR_OPERAND);
  return HALTED;
}

RUNNER(push_last) {
  EACH_ACTIVE(i, 0) set_element(VD, i, plan->d_size, i + 1 < plan->count ? source(m, plan, i + 1) : SCALAR_OPERAND);
  return HALTED;
}

RUNNER(gather) {
  EACH_ACTIVE(i, 0)
    set_element(VD, i, plan->d_size, source(m, plan, plan->b_size ? element_of(VS1, i, plan->b_size) : SCALAR_OPERAND));
  return HALTED;
}

RUNNER(compress) {
  uint32_t kept = 0;
  EACH_ACTIVE(i, 0) if (bit_of(VS1, i)) set_element(VD, kept++, plan->d_size, source(m, plan, i));
  return HALTED;
}

RUNNER(copy) { return __builtin_memmove(VD, VS2, plan->count), HALTED; }

/* Asking to keep vl while VLMAX changes is reserved, and sets vill as the specification allows. */
static inline uint32_t new_setting(uint32_t old, uint32_t vtype, uint32_t wanted, int keeps_vl) {
  if (vtype > 0xff || sew_of(vtype) > ELEN || vlmax_of(vtype) < VLEN / ELEN) return 0;
  if (keeps_vl && (!old || vlmax_of(old) != vlmax_of(vtype))) return 0;
  return (keeps_vl ? old >> VL_SHIFT : smaller(wanted, vlmax_of(vtype))) << VL_SHIFT | LEGAL_TYPE | vtype;
}

enum { CSR_VSTART = 8, CSR_VXSAT, CSR_VXRM, CSR_VCSR = 15, CSR_VL = 0xC20, CSR_VTYPE, CSR_VLENB };

/* Negative if there is no such register. */
static int64_t read_vector_csr(const VectorUnit *unit, uint32_t number) {
  switch (number) {
    case CSR_VSTART: return 0;
    case CSR_VXSAT: return unit->saturated;
    case CSR_VXRM: return unit->rounding;
    case CSR_VCSR: return unit->rounding << 1 | unit->saturated;
    case CSR_VL: return unit->setting >> VL_SHIFT;
    case CSR_VTYPE: return unit->setting ? unit->setting & 0xff : 1u << 31;
    case CSR_VLENB: return VLENB;
    default: return -1;
  }
}

/* Nothing here interrupts an instruction, so a vstart other than zero is refused. */
static int write_vector_csr(VectorUnit *unit, uint32_t number, uint32_t value) {
  if (number == CSR_VXSAT || number == CSR_VCSR) unit->saturated = value & 1;
  if (number == CSR_VXRM || number == CSR_VCSR) unit->rounding = value >> (number == CSR_VCSR) & 3;
  return number != CSR_VSTART || !value;
}

#define VECTOR_RULE(holds) if (UNLIKELY(!(holds))) FAULT(BAD_INSTRUCTION, pc)
#define VECTORS_ARE_ON (m->status & 0x600)
#define VECTOR_SET(vtype, wanted, keeps_vl) do { \
    VECTOR_RULE(VECTORS_ARE_ON); \
    m->vector.setting = new_setting(m->vector.setting, vtype, wanted, keeps_vl); \
    x[op->rd] = m->vector.setting >> VL_SHIFT; \
  } while (0)
#define VECTOR_CSR(number, change) do { \
    const int64_t old = read_vector_csr(&m->vector, number); \
    VECTOR_RULE(VECTORS_ARE_ON && old >= 0 && write_vector_csr(&m->vector, number, change)); \
    x[op->rd] = old; \
  } while (0)
/* A group's registers depend on vtype, so the stall after a vector load is found here, and not by the decoder. */
#define VECTOR(runner) do { \
    VectorUnit *const unit = &m->vector; \
    VectorPlan *const plan = unit->plans + (pc - m->code_base) / 4; \
    VECTOR_RULE(VECTORS_ARE_ON && (!UNLIKELY(plan->setting != ~unit->setting) || make_plan(plan, imm, unit->setting))); \
    if (unit->loaded_at + 1 == instructions && unit->loaded & plan->reads) cycles += CYCLES_LOAD_USE; \
    const int accesses = runner == run_unit || runner == run_strided || runner == run_indexed || runner == run_until_fault; \
    if (accesses) m->cycles = cycles, m->femtojoules = energy; \
    const Stop outcome = runner(m, op, plan); \
    if (UNLIKELY(outcome != HALTED)) STOP_BEFORE(outcome); \
    if (accesses) cycles = m->cycles, energy = m->femtojoules, unit->loaded = plan->writes, unit->loaded_at = instructions; \
    cycles += plan->cycles, energy += plan->femtojoules; \
  } while (0)
