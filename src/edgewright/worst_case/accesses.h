/* The most that an access to memory can cost. */

/* The explorer's cache holds only lines that the real one must: it has seen a tail of the same accesses. */
INLINE void empty_cache(Explorer *e) { e->cache_emptied_at = ++e->cache_time; }

static uint32_t cache_cycles(Explorer *e, const Region *region, uint32_t at, uint32_t bytes) {
  e->cache_time++;
  for (uint32_t line = at / CACHE_LINE; line <= (at + bytes - 1) / CACHE_LINE; line++) {
    const uint32_t set = line % CACHE_SETS;
    if (e->set_used_at[set] <= e->cache_emptied_at) __builtin_memset(e->core->lines + set * CACHE_WAYS, 0, 4 * CACHE_WAYS);
    e->set_used_at[set] = e->cache_time;
  }
  return through_cache(e->core, region, at, bytes);
}

/* Counts an access to a bank, and waits for the units. Other cores are reckoned with at barriers, in sharing.h.
 * Among them core 0 may lose any number of turns to units, so it waits until those are idle. */
INLINE void wait_for_bank(Explorer *e, Path *p) {
  p->accesses++;
  if (e->core->number) return;
  if (e->rivals) p->cycles = most(p->cycles, e->units_done_at + e->rivals);
  else p->cycles = least(p->cycles + e->longest_wait, most(p->cycles, e->units_done_at));
}

/* The worst of each figure, over the memories that some bytes may lie in. Its size is zero if there are none. */
static Region worst_region(const Machine *m, Range bytes) {
  Region worst = {.width = UINT32_MAX};
  for (const Region *region = m->regions; region->size; region++) {
    const Range part = part_in(region, bytes);
    if (part.lo > part.hi) continue;
    worst.size = 1, worst.banks |= region->banks, worst.width = least(worst.width, region->width);
    worst.wait_cycles = most(worst.wait_cycles, region->wait_cycles), worst.latency = most(worst.latency, region->latency);
    worst.fill_cycles = most(worst.fill_cycles, region->fill_cycles);
  }
  return worst;
}

/* An access that may be misaligned may cross a word, and a cache's line. */
INLINE uint32_t most_crossing_cycles(uint32_t size) { return HAS_MISALIGNED_ACCESS ? CROSSING_CYCLES(3, size) : 0; }

INLINE uint32_t most_fill_cycles(const Region *region, uint32_t size) {
  return HAS_CACHE ? region->fill_cycles << (HAS_MISALIGNED_ACCESS && size > 1) : 0;
}

static Outcome access_somewhere(Explorer *e, Path *p, Value address, uint32_t size, int writes) {
  const Range bytes = range_add(unsigned_of(address), (Range){0, size - 1});
  const Region worst = worst_region(e->core, bytes);
  if (!worst.size) return FAULTS;
  if (worst.banks) wait_for_bank(e, p);
  p->cycles += most_crossing_cycles(size) + most_fill_cycles(&worst, size) + MEMORY_CYCLES(&worst, size, writes);
  if (HAS_CACHE) empty_cache(e);
  if (writes) write_somewhere(e, bytes);
  return GOING_ON;
}

static Outcome access_device(Explorer *e, Path *p, uint32_t at, Value *value, int writes);

APART Outcome access(Explorer *e, Path *p, Value address, uint32_t size, int is_signed, int writes, Value *value) {
  if (!is_exact(address)) {
    const int64_t mask = (1ll << 8 * size) - 1;
    *value = value_of(is_signed ? (Range){~(mask / 2), mask / 2} : (Range){0, mask});
    return access_somewhere(e, p, address, size, writes);
  }
  const uint32_t at = address.lo;
  const Region *region = e->core->regions;
  while (region->size && !HOLDS(*region, size)) region++;
  if (!region->size) return IS_SYSTEM && size == 4 ? access_device(e, p, at, value, writes) : FAULTS;
  p->cycles += CROSSING_CYCLES(at, size);
  if (IS_SYSTEM && region->banks) wait_for_bank(e, p);
  if (HAS_CACHE) p->cycles += cache_cycles(e, region, at, size);
  p->cycles += MEMORY_CYCLES(region, size, writes);
  if (writes) write_at(e, position_in(e, region, at), size, *value);
  else *value = read_at(e, position_in(e, region, at), size, is_signed);
  return GOING_ON;
}
