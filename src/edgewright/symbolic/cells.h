/* Memory. Each byte is unknown, a number, or one byte of a stored term. */

enum { FIRST_STORED = 64, MOST_ENTRIES = 1 << 16 };
#define STORED(cell) (e->stored.at[((cell) >> 3) - FIRST_STORED])

static inline int is_number(uint32_t cell) { return cell < FIRST_STORED << 3; }

static inline int64_t number_in(const uint32_t *cells, int count, int is_signed) {
  uint64_t word = 0;
  for (int n = 0; n < count; n++) word |= (uint64_t)(cells[n] - 1) << 8 * n;
  return is_signed ? residue(word, 8 * count) : (int64_t)word;
}

static inline void spread(Engine *e, uint32_t *cells, int count, Value value) {
  const uint32_t first = value.node ? ((uint32_t)PUSH(stored, (Stored){value, count}) + FIRST_STORED) << 3 : 0;
  for (int n = 0; n < count; n++) cells[n] = first ? first + n : (uint8_t)(value.offset >> 8 * n) + 1u;
}

static inline int are_one_value(const uint32_t *cells, int count) {
  for (int n = 0; n < count; n++)
    if (is_number(cells[n]) || cells[n] != (cells[0] & ~7u) + n) return 0;
  return 1;
}

static Value arithmetic_of(Engine *e, const uint32_t *cells, int count, int is_signed) {
  if (are_one_value(cells, count)) return wrapped(e, STORED(*cells).value, 8 * count, is_signed);
  Value total = number(0);
  for (int n = 0; n < count; n++) {
    const Value byte = is_number(cells[n]) ? number(cells[n] - 1) : shifted(e, STORED(cells[n]).value, 8 * (cells[n] & 7));
    total = added(e, total, scaled(e, wrapped(e, byte, 8, is_signed && n + 1 == count), (int64_t)1 << 8 * n, 0));
  }
  return total;
}

static inline Value joined(Engine *e, const uint32_t *cells, int count, int is_signed) {
  int numbers = 0;
  for (int n = 0; n < count; n++) numbers += is_number(cells[n]);
  if (numbers == count) return number(number_in(cells, count, is_signed));
  if (are_one_value(cells, count) && holds(of_type(8 * count, is_signed), span(e, STORED(*cells).value)) && STORED(*cells).bytes == count)
    return STORED(*cells).value;
  if (count > 4) return arithmetic_of(e, cells, count, is_signed);
  Pack pack = {.count = (uint8_t)count, .is_signed = (uint8_t)is_signed};
  memcpy(pack.cells, cells, count * sizeof *cells);
  return whole((uint32_t)PUSH(packs, pack) | IS_PACK);
}

static Value part_of_pack(Engine *e, Value value, int first, int count, int is_signed) {
  const Pack pack = e->packs.at[value.node & NUMBER];
  return joined(e, pack.cells + first, count, is_signed);
}

static Value unpacked(Engine *e, Value value) {
  if (!(value.node & IS_PACK)) return value;
  const Pack pack = e->packs.at[value.node & NUMBER];
  return scaled(e, arithmetic_of(e, pack.cells, pack.count, pack.is_signed), value.scale, value.offset);
}

static inline void reach(Engine *e, Region *region, int64_t at, int64_t count) {
  if (at < 0 || at > region->size - count) fail(e, STRAYS);
  if (at < region->first) region->first = at;
  if (at + count > region->end) region->end = at + count;
}

static inline int is_another_core(const Engine *e, uint32_t turn) { return turn >= e->first_turn && turn != e->turn; }

/* Whatever an unknown byte holds, it is the same when it is read again. */
static inline Value load(Engine *e, Region *region, int64_t at, int count, int is_signed, int wants_old) {
  reach(e, region, at, count);
  for (int64_t byte = at; byte < at + count; byte++) {
    if (!region->cells[byte]) spread(e, region->cells + byte, 1, input(e, INT8_MIN, INT8_MAX));
    if (is_another_core(e, region->writers[byte]) || (wants_old && region->writers[byte] == e->turn)) fail(e, RACES);
    if (region->readers[byte] < e->first_turn) region->readers[byte] = e->turn;
  }
  return joined(e, region->cells + at, count, is_signed);
}

static int are_same_byte(Engine *e, uint32_t a, uint32_t b) {
  if (a == b || is_number(a) || is_number(b)) return a == b;
  const Value x = normal(e, STORED(a).value), y = normal(e, STORED(b).value);
  return (a & 7) == (b & 7) && are_same(&x, &y, 1);
}

/* Partial sums stay as they are. Two cores may write one byte if they write the same, and it stays the first one's. */
static inline void store(Engine *e, Region *region, int64_t at, int count, Value value, int is_final) {
  uint32_t cells[8];
  reach(e, region, at, count);
  if (is_bare_pack(value) && e->packs.at[value.node & NUMBER].count >= count) {
    memcpy(cells, e->packs.at[value.node & NUMBER].cells, count * sizeof *cells);
  } else {
    if (!(value.node & IS_SUM) || count < 4 || is_final) value = normal(e, value);
    spread(e, cells, count, value.node && !(value.node & IS_SUM) ? matched(e, value) : value);
  }
  for (int n = 0; n < count; n++) {
    const int differs = is_another_core(e, region->writers[at + n]) && !are_same_byte(e, region->cells[at + n], cells[n]);
    if (differs || is_another_core(e, region->readers[at + n])) fail(e, RACES);
    region->cells[at + n] = cells[n];
    if (!is_another_core(e, region->writers[at + n])) region->writers[at + n] = e->turn;
  }
}

/* A read at a place that data decides, in a buffer of numbers. Past the buffer it may give anything. */
static Value looked_up(Engine *e, const Instruction *at, Value offset, int64_t base, int64_t size) {
  const int count = at->bits / 8;
  const Span range = span(e, offset);
  const int64_t step = offset.scale < 0 ? -offset.scale : offset.scale, lowest = narrowed(e, range.lo);
  const int64_t first = lowest < 0 ? (lowest % step + step) % step : lowest, last = (int64_t)least(range.hi, size - count);
  if (first > last) fail(e, STRAYS);
  if ((last - first) / step >= MOST_ENTRIES) fail(e, STEERED);
  const Run run = {e->entries.count, (last - first) / step + 1};
  uint64_t hash = run.count, table = 0;
  for (int64_t place = first; place <= last; place += step) {
    const Value entry = load(e, at->region, base + place, count, at->is_signed, 0);
    if (entry.node) fail(e, STEERED);
    hash = mixed(hash, entry.offset), PUSH(entries, entry.offset);
  }
  EACH_LIKE(id, e->table_index, hash) {
    const Run old = e->tables.at[id];
    if (old.count == run.count && !memcmp(e->entries.at + old.first, e->entries.at + run.first, 8 * run.count)) table = id;
  }
  if (table) e->entries.count = run.first;
  else table = indexed(e, &e->table_index, hash, (uint32_t)PUSH(tables, run));
  const Value index = {offset.scale / step, (offset.offset - first) / step, offset.node};
  return nonlinear(e, (Step){TABLE, at->bits, .table = (uint32_t)table, .operands = {index}});
}
