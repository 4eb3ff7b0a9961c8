/* Vector loads and stores. They reach memories, and not the bus. */

static inline const Region *region_of(const Machine *m, uint32_t at, uint32_t bytes) {
  for (const Region *region = m->regions; region->size; region++)
    if ((uint64_t)(at - region->base) + bytes <= region->size) return region;
  return 0;
}

static inline Stop refusal(const Region *region, uint32_t at, uint32_t size, int stores) {
  if (!region || (stores && !region->writable)) return stores ? BAD_STORE : BAD_LOAD;
  return !HAS_MISALIGNED_ACCESS && at & (size - 1) ? MISALIGNED : HALTED;
}

/* The cycles by which a memory that is narrower than the datapath holds up a run of bytes. */
static inline uint32_t narrowness(const Region *region, uint32_t bytes) {
  if (region->width >= CYCLES_VECTOR_BITS / 8) return 0;
  return ceiling(bytes, region->width) - ceiling(bytes, CYCLES_VECTOR_BITS / 8);
}

static __attribute__((noinline)) Stop access_each(Machine *m, const Op *op, const VectorPlan *plan, uint32_t stride,
                                                  int stops_at_fault) {
  const uint32_t base = m->x[op->rs1], size = plan->d_size, stores = plan->row->flags & STORES;
  const int is_serial = plan->row->pace == SERIAL || plan->fields > 1;
  const Region *last = 0;
  uint32_t last_word = ~0u;
  EACH_ACTIVE(i, 0) for (uint32_t field = 0; field < plan->fields; field++) {
    const uint32_t at = base + (plan->a_size ? element_of(VS2, i, plan->a_size) : i * stride) + field * size;
    const Region *const region = region_of(m, at, size);
    const Stop refused = refusal(region, at, size, stores);
    if (refused != HALTED && stops_at_fault && i) {
      m->vector.setting = m->vector.setting % (1 << VL_SHIFT) | i << VL_SHIFT;
      goto finished;
    }
    if (refused != HALTED) return m->fault_address = at, refused;
    if (IS_SYSTEM && m->system->running && is_owned(m->system, region->owners + (at - region->base), size, stores != 0))
      return m->fault_address = at, OWNED;
    if (IS_SYSTEM && region->banks && (is_serial || at / 4 != last_word)) {
      const uint64_t due = m->cycles + (is_serial ? i * plan->fields + field : i * size / (CYCLES_VECTOR_BITS / 8));
      m->cycles += take_bank(m->system, region, at, due) - due;
    }
    uint8_t *const memory = region->bytes + (at - region->base), *const group = VD + field * plan->field_step;
    if (stores) set_element(memory, 0, size, element_of(group, i, size));
    else set_element(group, i, size, element_of(memory, 0, size));
    if (is_serial && region->width < size) m->cycles += ceiling(size, region->width) - 1;
    if (is_serial && at % 4 + size > 4) m->cycles += CYCLES_MISALIGNED_ACCESS;
    m->cycles += touch(m, region, at, size);
    m->femtojoules += region->femtojoules * size;
    last = region, last_word = at / 4;
  }
finished:
  if (last) m->cycles += (stores ? 0 : last->latency) + (is_serial ? 0 : narrowness(last, plan->count * size));
  return HALTED;
}

static inline void copy_bytes(uint8_t *to, const uint8_t *from, uint32_t bytes) {
  if (bytes == 16) __builtin_memcpy(to, from, 16);
  else if (bytes == 8) __builtin_memcpy(to, from, 8);
  else __builtin_memcpy(to, from, bytes);
}

RUNNER(unit) {
  const uint32_t at = m->x[op->rs1], bytes = plan->count * plan->d_size, stores = plan->row->flags & STORES;
  const Region *const region = region_of(m, at, bytes);
  if (UNLIKELY(!plan->direct || !bytes || refusal(region, at, plan->d_size, stores) != HALTED))
    return access_each(m, op, plan, plan->fields * plan->d_size, 0);
  m->cycles += touch(m, region, at, bytes) + narrowness(region, bytes) + (stores ? 0 : region->latency);
  m->femtojoules += (uint64_t)region->femtojoules * bytes;
  uint8_t *const memory = region->bytes + (at - region->base);
  copy_bytes(stores ? memory : VD, stores ? VD : memory, bytes);
  return HALTED;
}

RUNNER(until_fault) { return access_each(m, op, plan, plan->fields * plan->d_size, 1); }
RUNNER(strided) { return access_each(m, op, plan, m->x[op->rs2], 0); }
RUNNER(indexed) { return access_each(m, op, plan, 0, 0); }
