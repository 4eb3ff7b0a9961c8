/* The data cache, and what is recorded of a run. Each is compiled in only where it is asked for. */

static inline void note_span(System *s, uint32_t track, uint32_t job, uint64_t start, uint64_t end) {
  if (OBSERVED && s->seen.span_count++ < s->seen.span_room) s->seen.spans[s->seen.span_count - 1] = (Span){track, job, start, end};
}

/* A set keeps its lines in the order of their last use. A line's number is stored plus one, so that zero is none. */
static inline int misses_line(Machine *m, uint32_t line) {
  uint32_t *const set = m->lines + line % CACHE_SETS * CACHE_WAYS, moved = line + 1;
  for (int way = 0; way < CACHE_WAYS; way++) {
    const uint32_t old = set[way];
    set[way] = moved;
    if (old == line + 1) return 0;
    moved = old;
  }
  return 1;
}

/* The cycles that an access loses to the lines that it must fetch. */
static inline uint32_t through_cache(Machine *m, const Region *region, uint32_t at, uint32_t bytes) {
  Observations *const seen = &m->system->seen;
  uint32_t lost = 0;
  for (uint32_t line = at / CACHE_LINE; line <= (at + bytes - 1) / CACHE_LINE; line++) {
    if (!misses_line(m, line)) continue;
    lost += region->fill_cycles, m->system->femtojoules += region->fill_femtojoules;
    if (!OBSERVED) continue;
    seen->bytes[region->number] += CACHE_LINE;
    if (seen->miss_count++ < seen->miss_room) seen->misses[seen->miss_count - 1] = line > at / CACHE_LINE ? line * CACHE_LINE : at;
  }
  return lost;
}

/* Every access of a core to a memory comes here. Gives the cycles that it loses. */
static inline uint32_t touch(Machine *m, const Region *region, uint32_t at, uint32_t bytes) {
  if (HAS_CACHE) return through_cache(m, region, at, bytes);
  if (OBSERVED) m->system->seen.bytes[region->number] += bytes;
  return 0;
}
