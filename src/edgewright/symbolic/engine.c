/* An interpreter whose registers and memory hold terms. */
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "engine.h"
#include "pools.h"
#include "spans.h"
#include "terms.h"
#include "operations.h"
#include "matching.h"
#include "cells.h"

#define GUARDED() do { \
    e->pending.count = e->gathered.count = 0; \
    const int outcome = setjmp(e->escape); \
    if (outcome) return (Outcome)outcome; \
  } while (0)

static Outcome prepare(Engine *e) {
  GUARDED();
  PUSH(nodes, (Node){LEAF, .in_reference = 1}), PUSH(tables, (Run){0}), PUSH(answers, (Answer){0});
  return DONE;
}

Engine *engine_new(uint64_t most_bytes, uint64_t most_boxes) {
  Engine *const e = calloc(1, sizeof *e);
  if (!e) return 0;
  e->most_bytes = most_bytes, e->most_boxes = most_boxes, e->turn = e->first_turn = 1, e->is_reference = 1;
  return prepare(e) ? engine_free(e), (Engine *)0 : e;
}

void engine_free(Engine *e) {
#define FREE(type, name) free(e->name.at);
  POOLS(FREE)
  free(e->node_index.hashes), free(e->table_index.hashes), free(e->answer_index.hashes), free(e);
}

void engine_begin(Engine *e, int is_reference) { e->is_reference = is_reference; }

Outcome engine_share(Engine *e, Region *region, int64_t at, int64_t count, int bytes, uint32_t first, int64_t offset) {
  GUARDED();
  reach(e, region, at, count * bytes);
  for (int64_t n = 0; n < count; n++) {
    const uint32_t id = first + (uint32_t)n;
    spread(e, region->cells + at + n * bytes, bytes, NODE(id).lo == NODE(id).hi ? number(NODE(id).lo + offset) : (Value){1, offset, id});
  }
  return DONE;
}

Outcome engine_inputs(Engine *e, Region *region, int64_t at, int64_t count, int bytes, int64_t lo, int64_t hi, uint32_t *first) {
  GUARDED();
  if (lo > hi) return CONTRADICTS;
  *first = (uint32_t)e->nodes.count;
  for (int64_t n = 0; n < count; n++) input(e, lo, hi);
  return engine_share(e, region, at, count, bytes, *first, 0);
}

static inline int64_t known(Engine *e, Value value) {
  if (value.node && (value = normal(e, value)).node) fail(e, STEERED);
  return value.offset;
}

/* Most instructions work out addresses. Gives 0 if this one needs the long way. */
static inline int on_numbers(const Instruction *at, int64_t a, int64_t b, int64_t *result) {
  switch (at->op) {
    case ADD: return !__builtin_add_overflow(a, b, result);
    case SUB: return !__builtin_sub_overflow(a, b, result);
    case MUL: return !__builtin_mul_overflow(a, b, result);
    case SHIFT: return *result = a >> (b & 63), (uint64_t)b < 64;
    case DIVIDE: return b > 0 && (*result = a / b, 1);
    case MOD: return a >= 0 && b > 0 && (*result = a % b, 1);
    case MIN: return *result = a < b ? a : b, 1;
    case MAX: return *result = a < b ? b : a, 1;
    case AND: return *result = a & b, 1;
    case LT: return *result = a < b, 1;
    case LE: return *result = a <= b, 1;
    case EQ: return *result = a == b, 1;
    case WITHIN: return *result = a, at->lo <= a && a <= at->hi;
    case WRAP: return *result = at->is_signed ? residue(a, at->bits) : a & (int64_t)(UINT64_MAX >> (64 - at->bits)), 1;
    default: return 0;
  }
}

static void execute(Engine *e, const Instruction *code, Value *r, int64_t *fault_at) {
  for (const Instruction *at = code;; at++) {
    const Value *const a = &r[at->a], *const b = &r[at->b], *const c = &r[at->c];
    int64_t result;
    if (at->op < COPY && !(a->node | b->node) && on_numbers(at, a->offset, b->offset, &result)) {
      r[at->d] = number(at->narrow ? (int32_t)result : result);
      continue;
    }
    *fault_at = at - code;
    switch (at->op) {
      case END: return;
      case COPY: r[at->d] = *a; break;
      case REQUIRE:
        if (known(e, *a) < 0 || known(e, *a) >= known(e, *b)) fail(e, STRAYS);
        break;
      case SKIP_UNLESS: at += known(e, *a) ? 0 : at->lo; break;
      case REPEAT: at -= ++r[at->d].offset < known(e, *a) ? at->lo + 1 : 0; break;
      case STATEMENT: e->first_turn = ++e->turn; break;
      case LOAD: case STORE: {
        const Value offset = a->node ? normal(e, *a) : *a;
        const int count = at->bits / 8;
        if (offset.node && at->op == LOAD) r[at->d] = looked_up(e, at, offset, b->offset, c->offset);
        else if (known(e, offset) < 0 || offset.offset > c->offset - count) fail(e, STRAYS);
        else if (at->op == LOAD) r[at->d] = load(e, at->region, b->offset + offset.offset, count, at->is_signed, (int)at->lo);
        else store(e, at->region, b->offset + offset.offset, count, r[at->d], (int)at->lo);
        if (at->op == STORE && at->lo) e->sums.count = e->packs.count = 0;
        break;
      }
      default: {
        const Value value = operated(e, at, *a, *b, *c);
        r[at->d] = at->narrow ? wrapped(e, value, 32, 1) : value;
      }
    }
  }
}

Outcome engine_run(Engine *e, const Instruction *code, Value *registers, int together, int64_t *fault_at) {
  GUARDED();
  e->turn++, e->first_turn = together ? e->first_turn : e->turn;
  execute(e, code, registers, fault_at);
  return DONE;
}

Outcome engine_read(Engine *e, Region *region, int64_t at, int64_t count, int bytes, int is_signed, Value *values) {
  GUARDED();
  e->first_turn = ++e->turn;
  for (int64_t n = 0; n < count; n++) values[n] = normal(e, load(e, region, at + n * bytes, bytes, is_signed, 0));
  return DONE;
}

Outcome engine_compare(Engine *e, const Value *wanted, const Value *found, int64_t count, uint8_t *open, int64_t *range) {
  GUARDED();
  for (int64_t n = 0, offset; n < count; n++) {
    const Span own = span(e, wanted[n]);
    const int identical = are_same(wanted + n, found + n, 1);
    range[0] = n && range[0] < own.lo ? range[0] : narrowed(e, own.lo), range[1] = n && range[1] > own.hi ? range[1] : narrowed(e, own.hi);
    open[n] = !identical && !are_equal(e, wanted[n], found[n], 0, &offset);
  }
  return DONE;
}

uint32_t engine_question(Engine *e, Value wanted, Value found, Depth depth, const Step **steps, const uint32_t **nodes) {
  if (setjmp(e->escape)) return 0;
  pose(e, wanted, found, depth);
  *steps = e->steps.at, *nodes = e->step_nodes.at;
  return e->steps.count > MOST_STEPS ? 0 : (uint32_t)e->steps.count;
}

uint32_t engine_table(Engine *e, uint32_t table, const int64_t **entries) {
  return *entries = e->entries.at + e->tables.at[table].first, (uint32_t)e->tables.at[table].count;
}

uint64_t engine_splits(Engine *e) { return e->splits; }
