/* What an engine holds: pools that only grow, and tables that find an entry by its content. */

typedef __int128 Wide;
typedef struct {
  Wide lo, hi;
} Span;

typedef struct {
  int64_t factor;
  uint32_t node;
} Term;

/* An anchor is an input, or a node that depends on more than two anchors. Any other node has one or two. */
typedef struct {
  uint8_t op, bits, is_signed;
  uint8_t in_reference, is_peer, is_matched;
  uint32_t first, count; /* of its terms; or `first` is its table */
  uint32_t anchors[2], peers, next_peer, visit, seen, step;
  int64_t lo, hi;
  Value operands[3], match;
} Node;

/* A sum that nothing has needed in normal form yet. Once something has, `a` is 0 and `b` stands for it. */
typedef struct {
  uint32_t a, b;
  int64_t a_factor, b_factor, lo, hi;
} Sum;

/* Bytes that were loaded together, and are taken apart again far more often than they are used as a number. */
typedef struct {
  uint32_t cells[4];
  uint8_t count, is_signed;
} Pack;

typedef struct {
  Value value;
  int bytes;
} Stored;

typedef struct {
  uint64_t first, count;
} Run;

typedef struct {
  Run steps;
  int64_t offset;
  uint8_t any_offset, equal;
} Answer;

typedef struct {
  uint32_t *entries;
  uint64_t *hashes, room, count;
} Index;

#define POOL(type) struct { type *at; uint64_t count, room; }
#define POOLS(each) \
  each(Node, nodes) each(Term, terms) each(Sum, sums) each(Pack, packs) each(Stored, stored) each(Run, tables) \
  each(int64_t, entries) each(Term, pending) each(Term, gathered) each(Step, steps) each(uint32_t, step_nodes) \
  each(Step, asked) each(Answer, answers) each(Span, spans)
#define DECLARE(type, name) POOL(type) name;

struct Engine {
  POOLS(DECLARE)
  Index node_index, table_index, answer_index;
  uint64_t bytes, most_bytes, most_boxes, boxes, splits, work;
  uint32_t visit, turn, first_turn;
  int is_reference;
  jmp_buf escape;
};

static _Noreturn void fail(Engine *e, Outcome outcome) { longjmp(e->escape, outcome); }

static void *resized(Engine *e, void *old, uint64_t old_bytes, uint64_t bytes) {
  void *const grown = (e->bytes += bytes - old_bytes) > e->most_bytes ? 0 : realloc(old, bytes);
  if (!grown) fail(e, NO_ROOM);
  return grown;
}

/* The number of the new entry. Pointers into its pool do not outlast this. */
#define PUSH(pool, ...) __extension__({ \
    const __typeof__(*e->pool.at) pushed = __VA_ARGS__; \
    if (e->pool.count == e->pool.room) { \
      const uint64_t room = e->pool.room + e->pool.room / 4 + 1024; \
      e->pool.at = resized(e, e->pool.at, e->pool.room * sizeof pushed, room * sizeof pushed), e->pool.room = room; \
    } \
    e->pool.at[e->pool.count] = pushed; \
    e->pool.count++; \
  })

static inline uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
  return hash ^ hash >> 29;
}

static inline uint64_t with_values(uint64_t hash, const Value *values) {
  for (int n = 0; n < 3; n++) hash = mixed(mixed(mixed(hash, values[n].node), values[n].scale), values[n].offset);
  return hash;
}

static inline int are_same(const Value *a, const Value *b, int count) {
  for (int n = 0; n < count; n++)
    if (a[n].node != b[n].node || a[n].scale != b[n].scale || a[n].offset != b[n].offset) return 0;
  return 1;
}

/* Each entry with this hash. Callers compare the contents, so a collision proves nothing. */
#define EACH_LIKE(entry, index, hash) \
  for (uint64_t slot = (hash), entry; (index).room && (entry = (index).entries[slot &= (index).room - 1]); slot++) \
    if ((index).hashes[slot] == (hash))

static void put(Index *index, uint64_t hash, uint32_t entry) {
  uint64_t slot = hash;
  while (index->entries[slot &= index->room - 1]) slot++;
  index->entries[slot] = entry, index->hashes[slot] = hash, index->count++;
}

static uint32_t indexed(Engine *e, Index *index, uint64_t hash, uint32_t entry) {
  if (2 * index->count >= index->room) {
    const Index old = *index;
    const uint64_t room = old.room ? 2 * old.room : 1024;
    uint64_t *const hashes = memset(resized(e, 0, 12 * old.room, 12 * room), 0, 12 * room);
    *index = (Index){(uint32_t *)(hashes + room), hashes, room, 0};
    for (uint64_t slot = 0; slot < old.room; slot++)
      if (old.entries[slot]) put(index, old.hashes[slot], old.entries[slot]);
    free(old.hashes);
  }
  put(index, hash, entry);
  return entry;
}
