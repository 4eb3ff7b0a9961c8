/* Units and other cores.
 *
 * The simulator's own protocols time the commands. They only add and take maxima, so later launches give later ends.
 * Paths may part around a layer, but inside one they must have met again before the bus is used.
 */

enum { LONGEST_WINDOW = 64, ENDLESS = 1 << 30 };

/* A lane takes banks in rotation, so a window of cycles limits how often it comes to any one of them. */
static uint64_t longest_wait(const Explorer *e) {
  const System *const s = &e->system;
  uint32_t banks = UINT32_MAX;
  for (const Region *region = s->memories; region < s->memories + MEMORIES; region++)
    if (region->banks) banks = least(banks, region->banks);
  for (uint64_t window = 1; window <= LONGEST_WINDOW; window++) {
    uint64_t taken = 0;
    for (int lane = 0; lane < LANES; lane++)
      if (e->rates[lane] && s->lanes[lane].launched > s->knowledge.finished[lane])
        taken += (window * e->rates[lane] >> 8) / banks + 1;
    if (taken < window) return window - 1;
  }
  return ENDLESS;
}

/* The lane's count of bytes was cleared before, and so is this command's alone. */
static void note_launch(Explorer *e, int number, uint64_t free_at) {
  const System *const s = &e->system;
  const Lane *const lane = &s->lanes[number];
  const uint64_t cycles = lane->busy_until - most(free_at, lane->busy_from);
  for (int memory = 0; memory < MEMORIES; memory++) {
    const Region *const region = &s->memories[memory];
    if (region->banks && lane->bytes[memory])
      e->rates[number] = most(e->rates[number], cycles ? lane->bytes[memory] * 64 / cycles : ENDLESS);
    if (job_scatters_in[lane->last_job] >> memory & 1) write_somewhere(e, addresses_of((Extent){region->base, region->size}));
  }
  if (e->rates[number]) e->units_done_at = most(e->units_done_at, lane->busy_until);
}

static Outcome access_device(Explorer *e, Path *p, uint32_t at, Value *value, int writes) {
  System *const s = &e->system;
  const Path *const other = next_to_run(e);
  if (p->depth < IN_LAYER || (other && other->depth >= IN_LAYER) || (writes && !is_exact(*value))) return UNKNOWN_COMMAND;
  const int is_barrier = HAS_BARRIER && at == BARRIER_ADDRESS;
  if (e->core->number && !is_barrier) return UNKNOWN_COMMAND;
  uint32_t word = writes ? value->lo : 0, launched[LANES + 1];
  uint64_t free_at[LANES + 1];
  for (int n = 0; n < LANES; n++) {
    launched[n] = s->lanes[n].launched, free_at[n] = s->lanes[n].busy_until;
    __builtin_memset(s->lanes[n].bytes, 0, MEMORIES * sizeof(uint64_t));
  }
  e->core->cycles = p->cycles;
  const Stop stop = access_bus(e->core, at, &word, writes);
  if (stop == AT_BARRIER) return p->cycles -= p->op->cycles, WAITS_AT_BARRIER;
  if (stop != HALTED) return FAULTS;
  *value = exactly(word);
  if (is_barrier) return GOING_ON;
  p->cycles = e->core->cycles + e->rivals; /* a sleep may have used up the allowance for the other cores */
  for (int n = 0; n < LANES; n++)
    if (s->lanes[n].launched != launched[n]) note_launch(e, n, free_at[n]);
  e->longest_wait = longest_wait(e);
  return GOING_ON;
}

/* Every layer leaves the units idle and sets the registers that it needs, so the next one starts from nothing. */
static Outcome begin_layer(Explorer *e, Path *p) {
  System *const s = &e->system;
  if (s->running || e->rivals) return UNSETTLED;
  __builtin_memset(s->lanes, 0, LANES * sizeof(Lane)), __builtin_memset(s->units, 0, UNITS * sizeof(Unit));
  __builtin_memset(e->rates, 0, sizeof e->rates);
  s->knowledge = (Knowledge){0}, e->units_done_at = e->longest_wait = 0, e->released_at = p->cycles;
  return GOING_ON;
}

static Outcome explore(Explorer *e, uint64_t until);

/* Takes another core from one barrier to the next. Its cycles count from the first. */
static Outcome run_worker(Explorer *e, uint32_t number) {
  Path *const worker = &e->workers[number];
  worker->cycles = worker->accesses = 0;
  e->core = &e->system.cores[number], e->core->released = 1;
  if (!(e->running = copy_of(e, worker))) return TOO_MANY_PATHS;
  const Outcome outcome = explore(e, UINT64_MAX);
  if (outcome != WAITS_AT_BARRIER) return outcome;
  *worker = *e->running;
  discard(e, e->running);
  return GOING_ON;
}

/* Core 0 has come to the barrier. The others run first, each alone, which shows how often they can get in its way:
 * an access takes one bank for one cycle, and so holds up any other core for one cycle at most. */
static Outcome pass_barrier(Explorer *e) {
  Path *const p = e->running;
  const uint64_t others = e->rivals ? most(e->released_at, e->units_done_at) + p->accesses : e->released_at;
  e->released_at = most(p->cycles, others + p->lag) + BARRIER_CYCLES;
  e->rivals = p->lag = p->accesses = 0;
  for (uint32_t number = 1; number < e->system.core_count; number++) {
    const Outcome outcome = run_worker(e, number);
    if (outcome != GOING_ON) return outcome;
    e->rivals += e->workers[number].accesses;
  }
  for (const Path *worker = e->workers + 1; worker < e->workers + e->system.core_count; worker++)
    p->lag = most(p->lag, worker->cycles + (worker->accesses ? e->rivals - worker->accesses : 0));
  p->cycles = e->released_at + e->rivals;
  e->running = p, e->core = e->system.cores, e->core->released = 1;
  return GOING_ON;
}
