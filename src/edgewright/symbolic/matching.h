/* Whether two terms are equal. They are cut at a few unknowns, whose ranges are split until both are single numbers. */

enum { MOST_STEPS = 1 << 15, MOST_DEPTH = 1 << 11, MOST_SPLIT_STEPS = 512, MOST_UNKNOWNS = 3, BOXES_A_QUESTION = 1 << 20, MOST_PEERS = 64 };

static inline uint32_t operand_count(const Engine *e, uint32_t id) { return NODE(id).op == LINEAR ? NODE(id).count : 3; }

static inline Value operand(const Engine *e, uint32_t id, uint32_t n) {
  if (NODE(id).op != LINEAR) return NODE(id).operands[n];
  return (Value){e->terms.at[NODE(id).first + n].factor, 0, e->terms.at[NODE(id).first + n].node};
}

/* What one side reaches gets `mark`. What the second side then meets is shared, and gets one more. */
static void mark_reached(Engine *e, uint32_t id, uint32_t mark, int is_second, int depth) {
  if (!id || depth > MOST_DEPTH || NODE(id).seen > mark - is_second) return;
  if (NODE(id).seen == mark - is_second) {
    NODE(id).seen += 2 * is_second;
    return;
  }
  NODE(id).seen = mark;
  for (uint32_t n = 0; !is_anchor(e, id) && n < operand_count(e, id); n++) mark_reached(e, operand(e, id, n).node, mark, is_second, depth + 1);
}

static uint32_t add_step(Engine *e, Step step, uint32_t id) { return PUSH(step_nodes, id), (uint32_t)PUSH(steps, step) + 1; }

static Value as_step(Engine *e, Value value, Depth cut, int depth) {
  const uint32_t id = value.node;
  if (!id) return value;
  if (NODE(id).visit != e->visit) {
    const Node node = NODE(id);
    const int is_shared = cut == AT_SHARED && node.seen == e->visit + 2;
    Step step = {LEAF, .lo = node.lo, .hi = node.hi};
    const int too_much = depth > MOST_DEPTH || e->steps.count > MOST_STEPS;
    if (too_much || node.op == LEAF || is_shared || (cut != AT_INPUTS && is_anchor(e, id))) {
    } else if (node.op == LINEAR) {
      Value total = as_step(e, operand(e, id, 0), cut, depth + 1);
      for (uint32_t n = 1; n < node.count; n++) {
        step = (Step){ADD, .lo = INT64_MIN, .hi = INT64_MAX, .operands = {total, as_step(e, operand(e, id, n), cut, depth + 1)}};
        if (n + 1 < node.count) total = whole(add_step(e, step, 0));
      }
    } else {
      step.op = node.op, step.bits = node.bits, step.is_signed = node.is_signed, step.table = node.first;
      for (int n = 0; n < 3; n++) step.operands[n] = as_step(e, node.operands[n], cut, depth + 1);
    }
    NODE(id).step = add_step(e, step, id), NODE(id).visit = e->visit;
  }
  return (Value){value.scale, value.offset, NODE(id).step};
}

static void pose(Engine *e, Value wanted, Value found, Depth cut) {
  e->visit += 3, e->steps.count = e->step_nodes.count = 0;
  if (cut == AT_SHARED) mark_reached(e, wanted.node, e->visit, 0, 0), mark_reached(e, found.node, e->visit + 1, 1, 0);
  const Value sides[] = {as_step(e, wanted, cut, 0), as_step(e, found, cut, 0)};
  for (int n = 0; n < 2; n++) add_step(e, (Step){ADD, .lo = INT64_MIN, .hi = INT64_MAX, .operands = {sides[n]}}, 0);
}

typedef struct {
  uint32_t unknowns[MOST_UNKNOWNS], count;
  uint64_t boxes;
  int has_offset, is_met;
  Wide offset;
} Search;

/* Whether the two sides differ by one offset all over the box that the unknowns' spans make. */
static int agree(Engine *e, Search *search) {
  const Step *const steps = e->steps.at;
  Span *const spans = e->spans.at;
  const uint64_t count = e->steps.count;
  if (++search->boxes > BOXES_A_QUESTION || ++e->boxes > e->most_boxes) return 0;
  for (uint64_t n = 0; n < count; n++) {
    if (steps[n].op == LEAF) continue;
    const Value *const x = steps[n].operands;
#define OPERAND(k) (x[k].node ? moved(spans[x[k].node], x[k].scale, x[k].offset) : point(x[k].offset))
    const Span own = span_of(e, &steps[n], OPERAND(0), OPERAND(1), OPERAND(2));
    if (own.lo > own.hi) return 1; /* a promise of the reference's rules this box out */
    if (!holds((Span){steps[n].lo, steps[n].hi}, own)) return 0;
    spans[n + 1] = own;
  }
  if (is_point(spans[count - 1]) && is_point(spans[count])) {
    if (!search->has_offset) search->has_offset = 1, search->offset = spans[count].lo - spans[count - 1].lo;
    return search->is_met = 1, spans[count].lo - spans[count - 1].lo == search->offset;
  }
  Span *widest = spans;
  for (uint32_t n = 0; n < search->count; n++) {
    Span *const own = &spans[search->unknowns[n]];
    if (own->hi - own->lo > widest->hi - widest->lo) widest = own;
  }
  if (widest == spans) return 0;
  const Span all = *widest;
  const Wide middle = (all.lo + all.hi) >> 1;
  const int agreed = (*widest = (Span){all.lo, middle}, agree(e, search)) && (*widest = (Span){middle + 1, all.hi}, agree(e, search));
  *widest = all;
  return agreed;
}

static int split(Engine *e, int any_offset, int64_t *offset) {
  Search search = {.has_offset = !any_offset};
  int has_floats = 0;
  double points = 1;
  e->spans.count = 0, PUSH(spans, point(0));
  for (uint64_t n = 0; n < e->steps.count; n++) {
    PUSH(spans, (Span){e->steps.at[n].lo, e->steps.at[n].hi});
    if (e->steps.at[n].op == LEAF && search.count++ < MOST_UNKNOWNS) search.unknowns[search.count - 1] = (uint32_t)n + 1;
    if (e->steps.at[n].op == LEAF) points *= (double)e->steps.at[n].hi - (double)e->steps.at[n].lo + 1;
    has_floats |= e->steps.at[n].op >= REAL_ADD;
  }
  if (has_floats && points > BOXES_A_QUESTION / 2) return 0; /* a range says nothing of a float, so each point is a box */
  if (search.count > MOST_UNKNOWNS || !agree(e, &search) || !search.is_met || search.offset != (int64_t)search.offset) return 0;
  return e->splits++, *offset = (int64_t)search.offset, 1;
}

static inline int is_same_step(const Step *a, const Step *b) {
  const int alike = a->op == b->op && a->bits == b->bits && a->is_signed == b->is_signed && a->table == b->table;
  return alike && a->lo == b->lo && a->hi == b->hi && are_same(a->operands, b->operands, 3);
}

/* All the pixels of a channel ask the same, so each answer is kept. */
static int answered(Engine *e, int any_offset, int64_t *offset) {
  const uint64_t count = e->steps.count;
  uint64_t hash = any_offset;
  if (count > MOST_SPLIT_STEPS) return 0;
  for (const Step *step = e->steps.at; step < e->steps.at + count; step++)
    hash = with_values(mixed(mixed(mixed(hash, step->op), step->lo), step->hi), step->operands);
  EACH_LIKE(id, e->answer_index, hash) {
    const Answer old = e->answers.at[id];
    uint64_t same = 0;
    if (old.steps.count != count || old.any_offset != any_offset) continue;
    while (same < count && is_same_step(&e->asked.at[old.steps.first + same], &e->steps.at[same])) same++;
    if (same == count) return *offset = old.offset, old.equal;
  }
  const Run kept = {e->asked.count, count};
  const int equal = split(e, any_offset, offset);
  for (uint64_t n = 0; n < count; n++) PUSH(asked, e->steps.at[n]);
  indexed(e, &e->answer_index, hash, (uint32_t)PUSH(answers, (Answer){kept, *offset, (uint8_t)any_offset, (uint8_t)equal}));
  return equal;
}

/* Whether `found` is always `wanted`, or that plus some one offset. */
static int are_equal(Engine *e, Value wanted, Value found, int any_offset, int64_t *offset) {
  *offset = 0;
  for (Depth cut = AT_SHARED; cut <= AT_ANCHORS; cut++)
    if (pose(e, wanted, found, cut), answered(e, any_offset, offset)) return 1;
  return 0;
}

/* The reference offers a node to those of the same anchors. The code's gives way to one that it equals, so that
 * whatever is computed from the two is one term again: that is the step of an induction over layers, or over time. */
static Value matched(Engine *e, Value value) {
  const uint32_t id = value.node, anchor = NODE(id).anchors[0];
  if (e->is_reference && anchor != id && !NODE(id).is_peer)
    NODE(id).is_peer = 1, NODE(id).next_peer = NODE(anchor).peers, NODE(anchor).peers = id;
  if (NODE(id).in_reference || anchor == id) return value;
  if (!NODE(id).is_matched) {
    Value found = whole(id);
    int64_t offset, tried = 0;
    for (uint32_t peer = NODE(anchor).peers; peer && found.node == id && tried < MOST_PEERS; peer = NODE(peer).next_peer)
      if (NODE(peer).anchors[1] == NODE(id).anchors[1] && (tried++, are_equal(e, whole(peer), found, 1, &offset)))
        found = (Value){1, offset, peer};
    const int is_small = !NODE(id).anchors[1] && NODE(anchor).in_reference && (Wide)NODE(anchor).hi - NODE(anchor).lo < 1 << 16;
    if (found.node == id && is_small && are_equal(e, whole(anchor), found, 1, &offset)) found = (Value){1, offset, anchor};
    NODE(id).is_matched = 1, NODE(id).match = found;
  }
  return scaled(e, NODE(id).match, value.scale, value.offset);
}
