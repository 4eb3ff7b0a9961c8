/* Terms in normal form. A sum is its sorted terms, so order, grouping, tiling and zero points leave no trace. */

enum { IS_PACK = 1u << 30, IS_SUM = 1u << 31, NUMBER = IS_PACK - 1, MOST_WORK = 1u << 31 };
#define NODE(id) (e->nodes.at[id])

static Value matched(Engine *e, Value value);
static Value unpacked(Engine *e, Value value);

static inline Value number(int64_t offset) { return (Value){0, offset, 0}; }
static inline Value whole(uint32_t node) { return (Value){1, 0, node}; }

static inline int64_t narrowed(Engine *e, Wide wide) {
  if (wide != (int64_t)wide) fail(e, TOO_WIDE);
  return (int64_t)wide;
}

static inline Span span(const Engine *e, Value value) {
  const uint32_t id = value.node & NUMBER;
  if (value.node & IS_PACK) return moved(of_type(8 * e->packs.at[id].count, e->packs.at[id].is_signed), value.scale, value.offset);
  if (value.node & IS_SUM) return moved((Span){e->sums.at[id].lo, e->sums.at[id].hi}, value.scale, value.offset);
  return moved((Span){NODE(id).lo, NODE(id).hi}, value.scale, value.offset);
}

static inline Value scaled(Engine *e, Value value, int64_t scale, int64_t offset) {
  if (!scale) return number(offset);
  return (Value){narrowed(e, (Wide)value.scale * scale), narrowed(e, (Wide)value.offset * scale + offset), value.node};
}

static inline Value added(Engine *e, Value a, Value b) {
  if (!a.node || !b.node) return a.node ? scaled(e, a, 1, b.offset) : scaled(e, b, 1, a.offset);
  if ((a.node | b.node) & IS_PACK) a = unpacked(e, a), b = unpacked(e, b);
  if (!a.node || !b.node) return added(e, a, b);
  const Span x = span(e, (Value){a.scale, 0, a.node}), y = span(e, (Value){b.scale, 0, b.node});
  const Sum sum = {a.node, b.node, a.scale, b.scale, narrowed(e, x.lo + y.lo), narrowed(e, x.hi + y.hi)};
  return (Value){1, narrowed(e, (Wide)a.offset + b.offset), (uint32_t)PUSH(sums, sum) | IS_SUM};
}

/* Adds a node's anchors to a set of two. Gives 0 if there would be more. */
static inline int join_anchors(const Engine *e, uint32_t *set, uint32_t id) {
  for (int n = 0; n < 2; n++) {
    const uint32_t anchor = NODE(id).anchors[n];
    if (!anchor || anchor == set[0] || anchor == set[1]) continue;
    if (set[1]) return 0;
    if (anchor > set[0]) set[1] = set[0], set[0] = anchor;
    else set[1] = anchor;
  }
  return 1;
}

static inline int is_anchor(const Engine *e, uint32_t id) { return NODE(id).anchors[0] == id; }

/* Whether a node is the last of its anchors alone, before `user` joins it with others; or is a quantised value that
 * `user` works on further. Those are the ones that are matched. */
static inline int ends_here(const Engine *e, uint32_t id, int user, const uint32_t *set, int few) {
  const Wide steps = (Wide)NODE(id).hi - NODE(id).lo;
  const int is_clamp = (NODE(id).op == MIN || NODE(id).op == MAX) && steps < 1 << 16;
  const int needs_no_clamp = NODE(id).op == SHIFT && steps > 1 && steps < 256;
  const int is_quantised = (is_clamp || needs_no_clamp) && user != MIN && user != MAX;
  return id && !is_anchor(e, id) && (is_quantised || !few || NODE(id).anchors[0] != set[0] || NODE(id).anchors[1] != set[1]);
}

static uint32_t new_node(Engine *e, Node node, const uint32_t *anchors) {
  if (e->nodes.count == NUMBER) fail(e, NO_ROOM);
  node.in_reference = (uint8_t)e->is_reference;
  node.anchors[0] = anchors ? anchors[0] : (uint32_t)e->nodes.count, node.anchors[1] = anchors ? anchors[1] : 0;
  return (uint32_t)PUSH(nodes, node);
}

static inline Value input(Engine *e, int64_t lo, int64_t hi) { return whole(new_node(e, (Node){LEAF, .lo = lo, .hi = hi}, 0)); }

static int by_node(const void *a, const void *b) {
  return (((const Term *)a)->node > ((const Term *)b)->node) - (((const Term *)a)->node < ((const Term *)b)->node);
}

static inline int64_t common_factor(int64_t a, int64_t b) {
  while (b && a != 1) {
    const int64_t rest = a % b;
    a = b, b = rest;
  }
  return a < 0 ? -a : a;
}

/* A sum that another term is a function of stays whole, so that both keep it as their anchor. */
static int stays_whole(const Engine *e, uint64_t first, uint32_t id) {
  for (uint64_t n = first; n < e->gathered.count && e->gathered.count - first < 8; n++) {
    const Node *const other = &NODE(e->gathered.at[n].node);
    if (e->gathered.at[n].node != id && (other->anchors[0] == id || other->anchors[1] == id)) return 1;
  }
  return 0;
}

/* Adds a value's terms to those gathered from `first` on. Modulo 2**bits, a wrap to as many bits or more is idle. */
static Wide gather(Engine *e, uint64_t first, Value value, int bits) {
  const uint64_t waiting = e->pending.count;
  Wide offset = value.offset;
#define TIMES(a, b) (bits ? (int64_t)((uint64_t)(a) * (uint64_t)(b)) : narrowed(e, (Wide)(a) * (b)))
  if (value.node) PUSH(pending, (Term){value.scale, value.node});
  while (e->pending.count > waiting) {
    const Term term = e->pending.at[--e->pending.count];
    if (++e->work > MOST_WORK) fail(e, NO_ROOM);
    if (term.node & IS_SUM) {
      const Sum sum = e->sums.at[term.node & NUMBER];
      if (sum.a) PUSH(pending, (Term){TIMES(term.factor, sum.a_factor), sum.a});
      else offset += TIMES(term.factor, sum.a_factor);
      if (sum.b) PUSH(pending, (Term){TIMES(term.factor, sum.b_factor), sum.b});
    } else if (bits && NODE(term.node).op == WRAP && NODE(term.node).bits >= bits) {
      const Value inner = NODE(term.node).operands[0];
      offset += TIMES(term.factor, inner.offset), PUSH(pending, (Term){TIMES(term.factor, inner.scale), inner.node});
    } else if (bits && NODE(term.node).op == LINEAR) {
      for (uint32_t n = 0; n < NODE(term.node).count; n++) {
        const Term inner = e->terms.at[NODE(term.node).first + n];
        PUSH(pending, (Term){TIMES(term.factor, inner.factor), inner.node});
      }
    } else PUSH(gathered, term);
  }
  for (uint64_t n = first; n < e->gathered.count; n++) {
    const Term term = e->gathered.at[n];
    if (NODE(term.node).op != LINEAR || stays_whole(e, first, term.node)) continue;
    e->gathered.at[n].factor = 0;
    for (uint32_t k = 0; k < NODE(term.node).count; k++) {
      const Term inner = e->terms.at[NODE(term.node).first + k];
      PUSH(gathered, (Term){TIMES(term.factor, inner.factor), inner.node});
    }
  }
  return offset;
}

static inline int64_t residue(Wide value, int bits) { return (int64_t)((uint64_t)value << (64 - bits)) >> (64 - bits); }

/* Sorts the gathered terms and joins those of one node. Gives their range. */
static Span combine(Engine *e, uint64_t first, int bits) {
  Term *const terms = e->gathered.at + first;
  const uint64_t count = e->gathered.count - first;
  uint64_t kept = 0, sorted = 1;
  Span all = {0, 0};
  for (uint64_t n = 1; n < count; n++) sorted &= terms[n - 1].node <= terms[n].node;
  if (!sorted) qsort(terms, count, sizeof *terms, by_node);
  for (uint64_t n = 0; n < count;) {
    const uint32_t id = terms[n].node;
    Wide factor = 0;
    while (n < count && terms[n].node == id) factor += terms[n++].factor;
    if (!(factor = bits ? residue(factor, bits) : factor)) continue;
    const Span own = span(e, (Value){narrowed(e, factor), 0, id});
    all = (Span){all.lo + own.lo, all.hi + own.hi}, terms[kept++] = (Term){(int64_t)factor, id};
    if (!bits) narrowed(e, all.lo), narrowed(e, all.hi);
  }
  e->gathered.count = first + kept;
  return all;
}

/* The one node for the terms gathered from `first` on, which it takes off the pool. */
static Value linear(Engine *e, uint64_t first, Wide offset) {
  uint32_t anchors[2] = {0, 0};
  int few = 1, changed = 0;
  Span all = combine(e, first, 0);
  const uint64_t end = e->gathered.count;
  for (uint64_t n = first; n < end && few; n++) few = join_anchors(e, anchors, e->gathered.at[n].node);
  for (uint64_t n = first; n < end; n++) {
    const Term term = e->gathered.at[n];
    if (!ends_here(e, term.node, LINEAR, anchors, few)) continue;
    const Value other = matched(e, (Value){term.factor, 0, term.node});
    if (other.node != term.node) changed = 1, e->gathered.at[n].factor = 0, offset += gather(e, e->gathered.count, other, 0);
  }
  if (changed) return linear(e, first, offset);
  const uint32_t count = (uint32_t)(end - first);
  Term *const terms = e->gathered.at + first;
  e->gathered.count = first;
  if (count < 2) return count ? (Value){terms->factor, narrowed(e, offset), terms->node} : number(narrowed(e, offset));
  int64_t scale = 0;
  uint64_t hash = count;
  for (uint32_t n = 0; n < count; n++) scale = common_factor(scale, terms[n].factor);
  scale = terms->factor < 0 ? -scale : scale;
  for (uint32_t n = 0; n < count; n++) {
    if (scale != 1) terms[n].factor = scale == -1 ? -terms[n].factor : terms[n].factor / scale;
    hash = mixed(mixed(hash, terms[n].node), terms[n].factor);
  }
  EACH_LIKE(id, e->node_index, hash) {
    const Term *const own = e->terms.at + NODE(id).first;
    uint32_t same = 0;
    if (NODE(id).op != LINEAR || NODE(id).count != count) continue;
    while (same < count && own[same].node == terms[same].node && own[same].factor == terms[same].factor) same++;
    if (same == count) return (Value){scale, narrowed(e, offset), (uint32_t)id};
  }
  all = between((int64_t)all.lo / scale, (int64_t)all.hi / scale);
  const Node node = {LINEAR, .first = (uint32_t)e->terms.count, .count = count, .lo = (int64_t)all.lo, .hi = (int64_t)all.hi};
  for (uint32_t n = 0; n < count; n++) PUSH(terms, terms[n]);
  return (Value){scale, narrowed(e, offset), indexed(e, &e->node_index, hash, new_node(e, node, few ? anchors : 0))};
}

static inline Value normal(Engine *e, Value value) {
  if (value.node & IS_PACK) value = unpacked(e, value);
  if (!(value.node & IS_SUM)) return value;
  const uint32_t id = value.node & NUMBER;
  if (e->sums.at[id].a) {
    const uint64_t first = e->gathered.count;
    const Value found = linear(e, first, gather(e, first, whole(value.node), 0));
    const Span range = span(e, found);
    e->sums.at[id] = (Sum){0, found.node, found.offset, found.scale, (int64_t)range.lo, (int64_t)range.hi};
  }
  const Sum sum = e->sums.at[id];
  return scaled(e, (Value){sum.b_factor, sum.a_factor, sum.b}, value.scale, value.offset);
}
