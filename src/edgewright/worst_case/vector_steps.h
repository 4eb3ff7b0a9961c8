/* Vector instructions. Their plans give their cycles, and nothing is known of what their registers hold. */

static Outcome access_vector(Explorer *e, Path *p, const VectorPlan *plan, Value stride) {
  const uint32_t size = plan->d_size, segment = size * plan->fields, elements = plan->count * plan->fields;
  const int stores = plan->row->flags & STORES, is_serial = plan->row->pace == SERIAL || plan->fields > 1;
  const Value base = p->x[p->op->rs1];
  if (!elements) return GOING_ON;
  const Range indices = {0, (1ll << 8 * plan->a_size) - 1};
  const Range offsets = plan->a_size ? indices : range_mul((Range){0, plan->count - 1}, range_of(stride));
  const Range bytes = wrapped(range_add(range_add(range_of(base), offsets), (Range){0, segment - 1}), 0, UINT32_MAX);
  const int is_placed = !plan->a_size && is_exact(base) && is_exact(stride);
  const Region worst = worst_region(e->core, bytes);
  if (!worst.size) return GOING_ON; /* it faults, unless all of it is masked off */
  p->cycles += (stores ? 0 : worst.latency) + (is_serial ? 0 : narrowness(&worst, elements * size));
  if (HAS_CACHE && (!is_placed || plan->masked)) empty_cache(e);
  if (stores && !is_placed) write_somewhere(e, bytes);
  for (uint32_t n = 0; n < elements; n++) {
    const uint32_t at = base.lo + n / plan->fields * stride.lo + n % plan->fields * size;
    const uint32_t crossing = is_placed ? CROSSING_CYCLES(at, size) : most_crossing_cycles(size);
    if (is_serial) p->cycles += ceiling(size, worst.width) - 1 + crossing;
    if (worst.banks) wait_for_bank(e, p), p->cycles++; /* its own elements may want one bank in one cycle */
    if (HAS_CACHE)
      p->cycles += is_placed && !plan->masked ? cache_cycles(e, &worst, at, size) : most_fill_cycles(&worst, size);
    const Region *const region = stores && is_placed ? region_of(e->core, at, size) : 0;
    if (region) write_at(e, position_in(e, region, at), size, ANYTHING);
  }
  return GOING_ON;
}

typedef Stop Runner(Machine *m, const Op *op, const VectorPlan *plan);

APART Outcome step_vector(Explorer *e, Path *p, Runner *runner, uint32_t just_loaded) {
  const Op *const op = p->op;
  VectorUnit *const unit = &e->core->vector;
  VectorPlan *const plan = unit->plans + (op->pc - e->core->code_base) / 4;
  if (plan->setting != ~unit->setting && !make_plan(plan, op->imm, unit->setting)) return UNKNOWN_SETTING;
  if (runner == run_until_fault) return UNKNOWN_SETTING;
  Outcome outcome = GOING_ON;
  if (just_loaded & plan->reads) p->cycles += CYCLES_LOAD_USE;
  if (plan->row->flags & ACCESSES) {
    outcome = access_vector(e, p, plan, runner == run_strided ? p->x[op->rs2] : exactly(plan->d_size * plan->fields));
    p->just_loaded = plan->writes;
  }
  p->cycles += plan->cycles, p->x[op->rd] = ANYTHING;
  return outcome;
}

#undef VECTOR
#define VECTOR(runner) TRY(step_vector(e, p, runner, just_loaded))
#undef VECTOR_CSR
#define VECTOR_CSR(number, change) \
  p->x[op->rd] = (number) == CSR_VLENB || ((number) >= CSR_VL && m->vector.setting) \
                     ? exactly(read_vector_csr(&m->vector, number)) : ANYTHING
