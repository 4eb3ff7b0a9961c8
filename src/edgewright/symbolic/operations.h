/* Each operation on terms, with the few laws by which different spellings meet. */

static Value part_of_pack(Engine *e, Value pack, int first, int count, int is_signed);

static inline int is_bare_pack(Value value) { return value.node & IS_PACK && value.scale == 1 && !value.offset; }

/* A promise of the reference's holds for the code too. The code's own promises are not believed. */
static Value nonlinear(Engine *e, Step step) {
  Value *const x = step.operands;
  uint32_t anchors[2];
  int few, changed;
  do {
    anchors[0] = anchors[1] = 0, few = 1, changed = 0;
    for (int n = 0; n < 3; n++) x[n] = normal(e, x[n]), few &= join_anchors(e, anchors, x[n].node);
    for (int n = 0; n < 3; n++) {
      const uint32_t old = x[n].node;
      if (ends_here(e, old, step.op, anchors, few)) changed |= (x[n] = matched(e, x[n])).node != old;
    }
  } while (changed);
  const int commutes = step.op == MUL || step.op == MIN || step.op == MAX || (step.op >= AND && step.op <= XOR) || step.op == EQ;
  if (commutes && x[0].node < x[1].node) {
    const Value first = x[0];
    x[0] = x[1], x[1] = first;
  }
  const Span a = span(e, x[0]), b = span(e, x[1]), c = span(e, x[2]), range = span_of(e, &step, a, b, c);
  if (!holds(ANYTHING, hull(hull(a, b), hull(c, range)))) fail(e, TOO_WIDE);
  if (step.op == WITHIN && holds(range, a)) return x[0];
  if (step.op == WITHIN && e->is_reference && range.lo > range.hi) fail(e, CONTRADICTS);
  if (is_point(range) && (step.op != WITHIN || e->is_reference)) return number((int64_t)range.lo);
  if ((step.op == MIN || step.op == MAX) && (a.hi <= b.lo || b.hi <= a.lo)) return x[(a.hi <= b.lo) != (step.op == MIN)];
  if (step.op == WHERE && (a.lo > 0 || a.hi < 0 || is_point(a))) return x[a.lo || a.hi ? 1 : 2];
  const uint64_t hash = with_values(mixed(mixed(step.op << 16 | step.bits, step.table), (uint64_t)range.lo), x);
  EACH_LIKE(id, e->node_index, hash) {
    const Node *const own = &NODE(id);
    const int alike = own->op == step.op && own->bits == step.bits && own->is_signed == step.is_signed && own->first == step.table;
    if (alike && own->lo == range.lo && own->hi == range.hi && are_same(own->operands, x, 3)) return whole((uint32_t)id);
  }
  if (step.op == WITHIN && !e->is_reference) return x[0];
  const Node node = {step.op, step.bits, step.is_signed, .first = step.table, .lo = (int64_t)range.lo, .hi = (int64_t)range.hi, .operands = {x[0], x[1], x[2]}};
  /* A promise about two anchors is what their ranges cannot show, so it becomes an anchor itself. */
  return whole(indexed(e, &e->node_index, hash, new_node(e, node, few && !(step.op == WITHIN && anchors[1]) ? anchors : 0)));
}

/* The same value less a multiple of the type's size, if all of its range then fits. */
static inline int turns_into(Engine *e, Span range, const Step *wrap, Wide *lost) {
  const Span wrapped = span_of(e, wrap, range, range, range);
  *lost = range.lo - wrapped.lo;
  return wrapped.hi - wrapped.lo == range.hi - range.lo && !(*lost & (((Wide)1 << wrap->bits) - 1));
}

static Value wrapped(Engine *e, Value value, int bits, int is_signed) {
  if (holds(of_type(bits, is_signed), span(e, value))) return value;
  if (is_bare_pack(value) && bits % 8 == 0 && bits <= 8 * e->packs.at[value.node & NUMBER].count)
    return part_of_pack(e, value, 0, bits / 8, is_signed);
  const Step wrap = {WRAP, (uint8_t)bits, (uint8_t)is_signed, .operands = {value = normal(e, value)}};
  Wide lost;
  if (turns_into(e, span(e, value), &wrap, &lost)) return scaled(e, value, 1, narrowed(e, -lost));
  const uint64_t first = e->gathered.count;
  const int64_t offset = residue(gather(e, first, value, bits), bits);
  const Span range = combine(e, first, bits);
  if (turns_into(e, (Span){range.lo + offset, range.hi + offset}, &wrap, &lost)) return linear(e, first, offset - lost);
  e->gathered.count = first;
  return nonlinear(e, wrap);
}

static Value shifted(Engine *e, Value value, int64_t bits) {
  if (!bits) return value;
  if (is_bare_pack(value) && bits % 8 == 0) {
    const Pack pack = e->packs.at[value.node & NUMBER];
    if (bits / 8 < pack.count) return part_of_pack(e, value, (int)bits / 8, pack.count - (int)bits / 8, pack.is_signed);
  }
  value = normal(e, value);
  if (bits < 63 && !(value.scale & (((int64_t)1 << bits) - 1))) return (Value){value.scale >> bits, value.offset >> bits, value.node};
  return nonlinear(e, (Step){SHIFT, .operands = {value, number(bits)}});
}

static Value operated(Engine *e, const Instruction *at, Value a, Value b, Value c) {
  switch (at->op) {
    case ADD: return added(e, a, b);
    case SUB: return added(e, a, scaled(e, b, -1, 0));
    case MUL:
      if (a.node && b.node) a = normal(e, a), b = normal(e, b);
      if (!a.node || !b.node) return a.node ? scaled(e, a, b.offset, 0) : scaled(e, b, a.offset, 0);
      break;
    case SHL:
      if (!b.node && b.offset >= 0 && b.offset < 63) return scaled(e, a, (int64_t)1 << b.offset, 0);
      break;
    case SHIFT:
      if (!b.node && b.offset >= 0 && b.offset < 64) return shifted(e, a, b.offset);
      break;
    case AND:
      if (!b.node && b.offset > 0 && !((uint64_t)b.offset & ((uint64_t)b.offset + 1))) return wrapped(e, a, __builtin_popcountll(b.offset), 0);
      break;
    case WHERE:
      if (!a.node) return a.offset ? b : c;
      break;
    case WRAP: return wrapped(e, a, at->bits, at->is_signed);
    case WITHIN:
      /* A running sum is left as it is: putting it in normal form at every step would take quadratic time. */
      if ((at->is_running || !(a.node & IS_SUM)) && holds((Span){at->lo, at->hi}, span(e, a))) return a;
  }
  return nonlinear(e, (Step){at->op, .lo = at->lo, .hi = at->hi, .operands = {a, b, c}});
}
