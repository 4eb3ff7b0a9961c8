/* Runs a program on intervals in place of numbers, along every path that they allow, and keeps the latest time. */
#include "interpreter.h"

#include "explorer.h"
#include "ranges.h"
#include "state.h"
#include "cells.h"
#include "ledger.h"
#include "accesses.h"
#include "paths.h"
#include "sharing.h"
#include "steps.h"

/* A loop that data could have ended this often, and that has taken this many steps, is held to have no other end. */
enum { OPEN_RETURNS = 1024, OPEN_STEPS = 20000000, STEPS_A_CALL = 20000000 };

/* At a loop's head, every waiting path lies outside the loop. One that has been there only since last time left it. */
static Outcome come_to_head(Explorer *e, const Path *p, const Place *place, Visits *visits) {
  if (p->rank == place->rank) return *visits = (Visits){.entered_at = e->steps, .seen_at = e->steps}, GOING_ON;
  int is_open = 0;
  for (uint32_t n = 0; n < e->waiting_count; n++) is_open |= e->waiting[n]->parked_at > visits->seen_at;
  visits->returns++, visits->open_returns += is_open, visits->seen_at = e->steps;
  return visits->open_returns > OPEN_RETURNS && e->steps - visits->entered_at > OPEN_STEPS ? OPEN_LOOP : GOING_ON;
}

static Outcome explore(Explorer *e, uint64_t until) {
  for (Path *p = e->running; !e->trouble;) {
    if (e->waiting_count && turn_of(next_to_run(e)) <= turn_of(p)) park(e, p), p = resume(e);
    if (p->depth == IN_MAIN) return BOUNDED;
    if (e->steps >= until) return GOING_ON;
    const Place *const place = place_of(e, p->op);
    if (place->rank_again != place->rank) {
      Visits *const visits = e->visits + (place - e->subject.places);
      TRY(come_to_head(e, p, place, visits));
      if (place->most_returns && visits->returns > place->most_returns && e->waiting_count) {
        discard(e, p), p = resume(e);
        continue;
      }
    }
    if (place->layer) {
      e->findings->layer = place->layer, open_layer(e, p, place->layer - 1);
      if (IS_SYSTEM) TRY(begin_layer(e, p));
    }
    Value *const result = &p->x[p->op->rd];
    e->steps++;
    TRY(step(e, p));
    if (place->is_never_negative) *result = (Value){most(result->lo, 0), most(result->hi, 0)};
  }
  return e->trouble;
}

Outcome explorer_run(Explorer *e) {
  const uint64_t until = e->steps + STEPS_A_CALL;
  Outcome outcome;
  while ((outcome = explore(e, until)) == WAITS_AT_BARRIER && (outcome = pass_barrier(e)) == GOING_ON) {}
  Findings *const findings = e->findings;
  findings->steps = e->steps, findings->pc = e->running ? e->running->op->pc : 0;
  if (outcome != BOUNDED) return outcome;
  const Ledger *const ledger = settle(e, e->running);
  findings->cycles = e->running->cycles, findings->first_layer = ledger->first_layer;
  for (uint32_t n = 0; n <= e->subject.layer_count; n++) findings->spent[n] = ledger->lines[n].spent;
  return e->trouble ? e->trouble : BOUNDED;
}

static void learn_bytes(Explorer *e, Extent extent) {
  for (const Region *region = e->system.memories; region < e->system.memories + MEMORIES; region++) {
    const Range part = part_in(region, addresses_of(extent));
    for (int64_t at = part.lo; at <= part.hi; at++)
      write_at(e, position_in(e, region, at), 1, exactly(region->bytes[at - region->base]));
  }
}

/* `known` has a bit for each of the integer registers that keep their values. */
static Path path_of(const Explorer *e, const Machine *m, uint32_t depth, uint32_t known) {
  Path p = {.op = op_at(m, m->pc), .depth = depth};
  p.rank = place_of(e, p.op)->rank;
  for (int n = 0; n < REGISTERS; n++) p.x[n] = n < 32 && known >> n & 1 ? exactly(m->x[n]) : ANYTHING;
  return p;
}

Explorer *explorer_new(const Subject *subject, Findings *findings) {
  enum { RETURN_ADDRESS = 1, OF_A_CALL = 0x3fc07 }; /* zero, ra, sp and a0 to a7 */
  Explorer *const e = calloc(1, sizeof *e);
  if (!e) return 0;
  __builtin_memcpy(&e->system, subject->booted, sizeof e->system);
  e->subject = *subject, e->findings = findings, e->core = e->system.cores;
  uint64_t cells = 0;
  for (int n = 0; n < MEMORIES; n++) e->first_cell[n] = cells, cells += e->system.memories[n].size / 4 + 1;
  e->cells = calloc(cells, sizeof *e->cells), e->differing = calloc(cells, sizeof *e->differing);
  e->informed = calloc(cells / BLOCK + 1, 1), e->set_used_at = calloc(CACHE_SETS, sizeof *e->set_used_at);
  e->visits = calloc(e->core->code_size / 2 + 2, sizeof *e->visits);
  const Path first = path_of(e, e->core, IN_MODEL, OF_A_CALL);
  e->running = copy_of(e, &first);
  Ledger *const ledger = e->running->ledger = calloc(1, ledger_bytes(e));
  if (ledger) ledger->users = ledger->lines[subject->layer_count].is_open = 1;
  if (!e->cells || !e->differing || !e->informed || !e->set_used_at || !e->visits || !ledger) {
    explorer_free(e);
    return 0;
  }
  for (const Extent *known = subject->known; known->size; known++) learn_bytes(e, *known);
  for (Machine *m = e->system.cores; m < e->system.cores + e->system.core_count; m++) {
    m->system = &e->system, m->vector.setting = 0;
    e->workers[m->number] = path_of(e, m, IN_LAYER, ~0u);
  }
  Op *const back = op_at(e->core, e->core->x[RETURN_ADDRESS]);
  e->calls[0][IN_MODEL] = back - (back[-2].size == 2 && back[-2].traits & JUMPS ? 2 : 1);
  return e;
}

void explorer_free(Explorer *e) {
  EACH_BIT(path, e->in_use) drop_ledger(e->paths[path].ledger);
  for (int path = 0; path < PATHS; path++) free(e->differences[path].changes);
  free(e->cells), free(e->differing), free(e->informed), free(e->set_used_at), free(e->visits), free(e);
}
