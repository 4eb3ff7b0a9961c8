/* Units on the bus: their protocols, their timing, and who owns each byte.
 *
 * A command takes effect when it is launched, and owns what it touched until the program has waited for it. So a
 * missing wait or token is caught whatever the timing happens to be.
 */

typedef struct {
  uint32_t polls, offset, value;
} Step;

typedef struct {
  uint32_t base, start, port_words, latched, depth, contexts, first_lane, lanes, tokens, token_bit, has_finish;
  uint32_t steps_before, steps_waiting, engines, mesh_columns, multipliers;
  Step before[8], wait[8];
  int (*decode)(const uint32_t *words);
} Protocol;

typedef struct {
  System *system;
  const Knowledge *knowledge;
  uint32_t id;
  uint64_t interlocked, ready; /* the lanes that it waits for by itself, as bits; and when they let it start */
  int64_t source, target, multipliers, cycles, femtojoules, bytes[12];
  uint64_t shape;
} Run;

typedef struct {
  uint32_t lane, finishes;
  Stop (*run)(Run *run, const uint32_t *words);
  int64_t (*engine)(const uint32_t *words);
} Job;

#define LANE_OF(id) ((id) & 63)
#define NUMBER_OF(id) ((id) >> 6)

static int is_unfinished(const Knowledge *knowledge, uint32_t id) { return NUMBER_OF(id) > knowledge->finished[LANE_OF(id)]; }

/* The command that may still be using a byte in a way that conflicts, or 0. */
static inline uint32_t rival(const Knowledge *knowledge, const Owner *owner, int writes) {
  if (is_unfinished(knowledge, owner->writer)) return owner->writer;
  return writes && is_unfinished(knowledge, owner->reader) ? owner->reader : 0;
}

static int64_t field(const uint32_t *words, int bit, int bits, int is_signed) {
  const uint64_t both = words[bit / 32] | (bit % 32 + bits > 32 ? (uint64_t)words[bit / 32 + 1] << 32 : 0);
  const int64_t top = (int64_t)(both >> bit % 32 << (64 - bits));
  return is_signed ? top >> (64 - bits) : (int64_t)((uint64_t)top >> (64 - bits));
}

/* Engines hold a command back until the earlier ones are done with its bytes. Gives 0 if this one is another unit's. */
static int waits_for(Run *run, uint32_t id) {
  if (!is_unfinished(run->knowledge, id)) return 1;
  const Lane *const lane = &run->system->lanes[LANE_OF(id)];
  const uint64_t end = lane->ends[(lane->launched - NUMBER_OF(id) < 256 ? NUMBER_OF(id) : lane->launched + 1) % 256];
  if (end > run->ready) run->ready = end;
  return run->interlocked >> LANE_OF(id) & 1;
}

#define READY(unit, run) ((run).ready)
#define FAIL(reason, detail) return run->system->fault_detail = (detail), (reason)
#define CLAIM(memory, at, count, writes) \
  Region *const region = &run->system->memories[memory]; \
  if ((uint64_t)(at) > region->size - (count)) FAIL(COMMAND_STRAYS, memory); \
  for (Owner *owner = region->owners + (at); owner < region->owners + (at) + (count); owner++) { \
    const uint32_t other = rival(run->knowledge, owner, writes); \
    if (other && !waits_for(run, other)) FAIL(COMMAND_RACES, LANE_OF(other)); \
    if (other && writes && !waits_for(run, owner->reader)) FAIL(COMMAND_RACES, LANE_OF(owner->reader)); \
    *(writes ? &owner->writer : &owner->reader) = run->id; \
  }
#define GET(into, type, memory, place) { \
    const int64_t at = (place); \
    type got; \
    CLAIM(memory, at, sizeof got, 0) \
    __builtin_memcpy(&got, region->bytes + at, sizeof got); \
    into = got; \
  }
/* Nothing writes a resident memory while the model runs, so nothing need own it. */
#define PEEK(into, type, memory, place) { \
    const Region *const region = &run->system->memories[memory]; \
    const uint64_t at = (place); \
    type got; \
    if (at > region->size - sizeof got) FAIL(COMMAND_STRAYS, memory); \
    __builtin_memcpy(&got, region->bytes + at, sizeof got); \
    into = got; \
  }
#define PUT(value, type, memory, place) { \
    const int64_t at = (place); \
    const type put = (type)(value); \
    CLAIM(memory, at, sizeof put, 1) \
    for (uint64_t byte = at; region->wear && byte < at + sizeof put; byte++) \
      if (++region->wear[byte] > region->endurance) FAIL(WORN_OUT, memory); \
    __builtin_memcpy(region->bytes + at, &put, sizeof put); \
  }

#include "jobs.h"

static void learn(Knowledge *knowledge, const Knowledge *other) {
  for (int lane = 0; lane < LANES; lane++)
    if (knowledge->finished[lane] < other->finished[lane]) knowledge->finished[lane] = other->finished[lane];
}

static void sleep_until(Machine *m, uint64_t cycle) {
  if (cycle <= m->cycles) return;
  note_span(m->system, m->number, 0, m->cycles, cycle);
  m->asleep += cycle - m->cycles, m->cycles = cycle;
}

static uint64_t room_at(const Unit *unit, const Protocol *protocol) {
  return unit->launched < protocol->depth ? 0 : unit->ends[(unit->launched - protocol->depth) % 1024];
}

/* A transfer holds every link of its route for all its time. Links are granted in the order of the launches. */
static uint64_t take_links(Unit *unit, int columns, const Run *run, uint64_t start) {
  for (int taking = 0; taking < 2; taking++)
    for (int64_t here = run->source; here != run->target;) {
      const int across = run->target % columns - here % columns, way = across ? across > 0 : 2 + (run->target > here);
      uint64_t *const link = &unit->links[4 * here + way];
      if (taking) *link = start + run->cycles;
      else if (*link > start) start = *link;
      here += (way & 1 ? 1 : -1) * (across ? 1 : columns);
    }
  return start;
}

/* An engine keeps the lanes with which it was first used, and all of them share the pool's multipliers. */
static int is_built(Unit *unit, const Protocol *protocol, Lane *lane, const Run *run) {
  if (run->multipliers && !lane->shape) lane->shape = run->shape, unit->multipliers += run->multipliers;
  const int on_mesh = (uint64_t)run->source < protocol->engines && (uint64_t)run->target < protocol->engines;
  return on_mesh && (!run->multipliers || (lane->shape == run->shape && unit->multipliers <= protocol->multipliers));
}

static Stop launch(Machine *m, Unit *unit, const Protocol *protocol) {
  System *const s = m->system;
  const uint32_t *const words = unit->words[unit->context];
  const int number = protocol->decode(words);
  if (number < 0) return BAD_COMMAND;
  const uint64_t engine = jobs[s->fault_job = number].engine(words);
  if (engine && engine >= protocol->engines) return BAD_ENGINE;
  const uint32_t own = jobs[number].lane + engine, place = own - protocol->first_lane;
  const int tokens = protocol->tokens ? (int)field(words, protocol->token_bit, 4, 0) : 0;
  Lane *const lane = &s->lanes[own];
  lane->last_job = number;
  if ((tokens & 5 && !place) || (tokens & 10 && place + 1 == protocol->lanes)) return NO_TOKEN;
  if (s->before_launch) s->before_launch(number, words);
  sleep_until(m, room_at(unit, protocol));
  uint64_t start = m->cycles > lane->busy_until ? m->cycles : lane->busy_until;
  learn(&lane->knowledge, &s->knowledge);
  for (int side = 0; side < 2; side++) {
    if (!(tokens >> side & 1)) continue;
    if (lane->popped[side] == lane->pushed[side]) return NO_TOKEN;
    const Token *const token = &lane->tokens[side][lane->popped[side]++ % 256];
    learn(&lane->knowledge, &token->knowledge);
    start = start > token->cycle ? start : token->cycle;
  }
  lane->knowledge.finished[own] = ++lane->launched;
  const uint64_t interlocked = protocol->engines ? UINT64_MAX >> (64 - protocol->lanes) << protocol->first_lane : 0;
  Run run = {s, &lane->knowledge, lane->launched << 6 | own, interlocked};
  s->launches++;
  const Stop stop = jobs[number].run(&run, words);
  if (stop != HALTED) return stop;
  if (protocol->engines && !is_built(unit, protocol, lane, &run)) return BAD_ENGINE;
  if (protocol->engines && READY(unit, run) > start) start = READY(unit, run);
  if (protocol->mesh_columns) start = take_links(unit, protocol->mesh_columns, &run, start);
  const int was_idle = start > lane->busy_until;
  if (was_idle) lane->busy_from = start;
  for (int memory = 0; memory < MEMORIES; memory++) lane->bytes[memory] = lane->bytes[memory] * !was_idle + run.bytes[memory];
  const Token finished = {lane->busy_until = start + run.cycles, lane->knowledge};
  lane->ends[lane->launched % 256] = finished.cycle;
  note_span(s, 16 + own, number, start, finished.cycle);
  for (int memory = 0; OBSERVED && memory < MEMORIES; memory++) s->seen.bytes[memory] += run.bytes[memory];
  for (int side = 0; side < 2; side++) {
    if (!(tokens >> (2 + side) & 1)) continue;
    Lane *const other = side ? lane + 1 : lane - 1;
    if (other->pushed[!side] - other->popped[!side] == 256) return NO_TOKEN;
    other->tokens[!side][other->pushed[!side]++ % 256] = finished;
  }
  if (jobs[number].finishes || !protocol->has_finish) {
    learn(&unit->done.knowledge, &finished.knowledge);
    unit->done.cycle = unit->done.cycle > finished.cycle ? unit->done.cycle : finished.cycle;
  }
  unit->ends[unit->launched++ % 1024] = finished.cycle;
  unit->context ^= protocol->contexts == 2;
  if (!protocol->contexts && !protocol->port_words) __builtin_memset(unit->words[0], 0xA5, sizeof unit->words[0]);
  unit->steps_before = 0;
  s->femtojoules += run.femtojoules, s->running = 1;
  return HALTED;
}

static void wait_for(Machine *m, const Unit *unit) {
  System *const s = m->system;
  sleep_until(m, unit->done.cycle);
  learn(&s->knowledge, &unit->done.knowledge);
  s->running = 0;
  for (int lane = 0; lane < LANES; lane++) s->running |= s->lanes[lane].launched > s->knowledge.finished[lane];
}

static int is_step(const Step *step, uint32_t offset, uint32_t value, int writes) {
  return step->offset == offset && (writes ? !step->polls && step->value == value : step->polls);
}

/* A poll sleeps until it would succeed, as a core does that waits for an event. */
static Stop access_unit(Machine *m, Unit *unit, const Protocol *protocol, uint32_t offset, uint32_t *value, int writes) {
  const Step *const next = &protocol->before[unit->steps_before];
  const Step *found = unit->steps_before < protocol->steps_before && is_step(next, offset, *value, writes) ? next : 0;
  if (found) unit->steps_before++, sleep_until(m, found->polls ? room_at(unit, protocol) : 0);
  for (const Step *step = protocol->wait; step < protocol->wait + protocol->steps_waiting; step++) {
    if (!is_step(step, offset, *value, writes)) continue;
    if (step->polls) wait_for(m, unit);
    found = step;
  }
  if (found) return *value = found->value, HALTED;
  const int clobbers = !protocol->latched && unit->done.cycle > m->cycles;
  if (!writes || clobbers || unit->steps_before < protocol->steps_before) return BAD_PROTOCOL;
  if (protocol->port_words && offset != protocol->start) return BAD_PROTOCOL;
  unit->words[unit->context][protocol->port_words ? unit->filled++ : offset / 4] = *value;
  if (protocol->port_words ? unit->filled < protocol->port_words : offset != protocol->start) return HALTED;
  unit->filled = 0;
  return launch(m, unit, protocol);
}

/* A word at an address that no memory has. HALTED means that it went well. */
static Stop access_bus(Machine *m, uint32_t at, uint32_t *value, int writes) {
  if (HAS_BARRIER && at == BARRIER_ADDRESS && !writes) return *value = 0, m->released ? m->released = 0, HALTED : AT_BARRIER;
  for (int n = 0; n < UNITS; n++) {
    if (at - protocols[n].base >= UNIT_WINDOW) continue;
    if (m->system->units_outside >> n & 1) return m->system->access_outside(at, value, writes, &m->cycles) ? HALTED : FAILED_OUTSIDE;
    const Stop stop = access_unit(m, &m->system->units[n], &protocols[n], at - protocols[n].base, value, writes);
    if (stop == HALTED && m->system->after_access) m->system->after_access(at, *value, writes);
    return stop;
  }
  return writes ? BAD_STORE : BAD_LOAD;
}

Stop system_access(System *s, uint32_t address, uint32_t *value, int writes) { return access_bus(s->cores, address, value, writes); }

Stop system_apply(System *s, uint32_t job, const uint32_t *words) {
  Run run = {s, &s->knowledge};
  return jobs[s->fault_job = job].run(&run, words);
}

enum { TURNS = 4096 };

/* Running commands take banks at their average rate, in rotation, and leave the cores at least a quarter. */
static uint32_t banks_of_units(const System *s, const Region *region, uint64_t cycle) {
  uint64_t taken = 0;
  int memory = 0;
  while (s->memories[memory].bytes != region->bytes) memory++;
  for (const Lane *lane = s->lanes; lane < s->lanes + LANES; lane++) {
    if (cycle < lane->busy_from || cycle >= lane->busy_until) continue;
    const uint64_t rate = lane->bytes[memory] * 64 / (lane->busy_until - lane->busy_from), first = cycle * rate >> 8;
    const uint64_t count = ((cycle + 1) * rate >> 8) - first, most = region->banks * 3 / 4;
    taken |= ((1ull << (count < most ? count : most)) - 1) << (first & (region->banks - 1));
  }
  return (uint32_t)(taken | taken >> region->banks);
}

/* The cycle in which a core gets its bank. Cores run in slices, and whichever asked first for a cycle has it. */
static inline uint64_t take_bank(const System *s, const Region *region, uint32_t at, uint64_t cycle) {
  const uint64_t bank = 1ull << (32 + (at / 4 & (region->banks - 1)));
  for (;; cycle++) {
    uint64_t *const turn = &region->turns[cycle % TURNS];
    if ((uint32_t)*turn != (uint32_t)cycle)
      *turn = (uint32_t)cycle | (uint64_t)(s->running ? banks_of_units(s, region, cycle) : 0) << 32;
    if (!(*turn & bank)) return *turn |= bank, cycle;
  }
}
