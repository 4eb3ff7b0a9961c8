/* Forking, waiting and joining.
 *
 * The path that is deepest in calls runs first, and among those the one of lowest rank. So paths of one depth are in
 * one call, and meet as early as they can. The order bears on tightness and speed; any order gives a bound.
 */

INLINE uint64_t turn_of(const Path *p) { return (uint64_t)(DEPTHS - p->depth) << 32 | p->rank; }
INLINE const Place *place_of(const Explorer *e, const Op *op) { return e->subject.places + (op - e->core->code); }
INLINE uint32_t number_of(const Explorer *e, const Path *p) { return p - e->paths; }
INLINE Path *next_to_run(const Explorer *e) { return e->waiting_count ? e->waiting[e->waiting_count - 1] : 0; }

/* Within one call. */
INLINE void move(const Explorer *e, Path *p, const Op *from, Op *to) {
  const Place *const place = place_of(e, to);
  p->op = to, p->rank = place->rank > place_of(e, from)->rank ? place->rank : place->rank_again;
}

static Path *copy_of(Explorer *e, const Path *p) {
  if (!~e->in_use) return 0;
  Path *const copy = &e->paths[__builtin_ctzll(~e->in_use)];
  e->in_use |= 1ull << number_of(e, copy);
  *copy = *p;
  if (copy->ledger) copy->ledger->users++;
  return copy;
}

INLINE void discard(Explorer *e, Path *p) {
  drop_ledger(p->ledger);
  e->in_use &= ~(1ull << number_of(e, p));
}

/* A setting on which the paths differ becomes an illegal one, so that using it ends the analysis. */
static void join_settings(Explorer *e, Path *into) {
  for (int level = 0; HAS_HARDWARE_LOOPS && level < 2; level++) {
    Loop *const kept = &into->loops[level];
    const Loop *const added = &e->core->loops[level];
    if (kept->start == added->start && kept->end == added->end && kept->count == added->count) continue;
    if (kept->count || added->count) e->trouble = UNKNOWN_SETTING;
    *kept = (Loop){0};
  }
  if (into->vector_setting != e->core->vector.setting) into->vector_setting = 0;
}

/* `p` has the running path's memory. */
static void join(Explorer *e, Path *restrict into, Path *restrict p) {
  enum { IN_USE = HAS_FLOATS || HAS_HARDWARE_LOOPS ? REGISTERS : 32 }; /* fused loads come with hardware loops */
  for (int n = 0; n < IN_USE; n++) into->x[n] = either(into->x[n], p->x[n]);
  const Differences *const own = &e->differences[number_of(e, into)];
  for (Change *change = own->changes; change < own->changes + own->count; change++)
    change->cell = joined(change->cell, e->cells[change->index]);
  if (into->ledger != p->ledger) join_ledgers(e, into, p);
  into->cycles = most(into->cycles, p->cycles), into->accesses = most(into->accesses, p->accesses);
  into->lag = most(into->lag, p->lag), into->just_loaded |= p->just_loaded, into->parked_at = e->steps;
  join_settings(e, into);
  discard(e, p);
}

/* Sets aside the running path, or a copy of it that has just been made. */
static void park(Explorer *e, Path *p) {
  uint32_t at = e->waiting_count;
  while (at && turn_of(e->waiting[at - 1]) < turn_of(p)) at--;
  if (at && turn_of(e->waiting[at - 1]) == turn_of(p)) return join(e, e->waiting[at - 1], p);
  for (uint32_t n = e->waiting_count++; n > at; n--) e->waiting[n] = e->waiting[n - 1];
  e->waiting[at] = p, e->parked |= 1ull << number_of(e, p);
  p->loops[0] = e->core->loops[0], p->loops[1] = e->core->loops[1], p->vector_setting = e->core->vector.setting;
  p->parked_at = e->steps, p->cache_time = e->cache_time;
}

static Path *resume(Explorer *e) {
  Path *const p = e->waiting[--e->waiting_count];
  const uint64_t others = ~(1ull << number_of(e, p));
  Differences *const own = &e->differences[number_of(e, p)];
  e->parked &= others;
  for (const Change *change = own->changes; change < own->changes + own->count; change++)
    e->differing[change->index] &= others, set_cell(e, change->index, change->cell);
  own->count = 0;
  e->core->loops[0] = p->loops[0], e->core->loops[1] = p->loops[1], e->core->vector.setting = p->vector_setting;
  if (HAS_CACHE && p->cache_time != e->cache_time) empty_cache(e);
  return e->running = p;
}
