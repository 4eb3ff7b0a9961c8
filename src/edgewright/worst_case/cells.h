/* What is known of memory. Only the running path has all of it: a waiting one keeps the cells in which it differs. */

enum { BLOCK = 64 };

INLINE int is_same(Cell a, Cell b) { return a.lo == b.lo && a.inverted_hi == b.inverted_hi && a.is_whole == b.is_whole; }

INLINE Cell cell_of(Value word) {
  if (word.lo == INT32_MIN && word.hi == INT32_MAX) return (Cell){0};
  return (Cell){word.lo, ~word.hi, !is_exact(word)};
}

INLINE Value word_of(Cell cell) {
  return cell.is_whole ? (Value){cell.lo, ~cell.inverted_hi} : value_of((Range){cell.lo, ~cell.inverted_hi});
}

/* The bytes below the highest in which an interval's ends differ can be anything. */
INLINE Cell in_bytes(Cell cell) {
  if (!cell.is_whole) return cell;
  const Range word = unsigned_of(word_of(cell));
  const uint32_t loose = (1u << (31 - __builtin_clz(word.lo ^ word.hi)) / 8 * 8) - 1;
  return (Cell){word.lo & ~loose, ~(word.hi | loose), 0};
}

static Cell joined(Cell a, Cell b) {
  if (a.is_whole || b.is_whole) return cell_of(either(word_of(a), word_of(b)));
  Cell both = {0};
  for (uint32_t byte = 0xff; byte; byte <<= 8) {
    both.lo |= least(a.lo & byte, b.lo & byte);
    both.inverted_hi |= least(a.inverted_hi & byte, b.inverted_hi & byte);
  }
  return both;
}

static void keep_for(Explorer *e, Differences *own, uint32_t index) {
  if (own->count == own->room) {
    Change *const larger = realloc(own->changes, (2 * own->room + 64) * sizeof *larger);
    if (!larger) return (void)(e->trouble = NO_ROOM);
    own->changes = larger, own->room = 2 * own->room + 64;
  }
  own->changes[own->count++] = (Change){index, e->cells[index]};
}

INLINE void set_cell(Explorer *e, uint32_t index, Cell cell) {
  if (is_same(e->cells[index], cell)) return;
  if (e->parked) {
    EACH_BIT(path, e->parked & ~e->differing[index]) keep_for(e, &e->differences[path], index);
    e->differing[index] |= e->parked;
  }
  e->cells[index] = cell, e->informed[index / BLOCK] = 1;
}

/* A position counts bytes from the first cell. */
INLINE uint64_t position_in(const Explorer *e, const Region *region, uint32_t at) {
  return 4ull * e->first_cell[region->number] + (at - region->base);
}

INLINE Value read_at(const Explorer *e, uint64_t position, uint32_t size, int is_signed) {
  const Cell *const cell = e->cells + position / 4;
  if (size == 4 && position % 4 == 0) return word_of(*cell);
  const Cell first = in_bytes(cell[0]), second = position % 4 + size > 4 ? in_bytes(cell[1]) : first;
  const uint64_t lo = first.lo | (uint64_t)second.lo << 32, hi = ~(first.inverted_hi | (uint64_t)second.inverted_hi << 32);
  const int64_t mask = (1ll << 8 * size) - 1, bottom = is_signed ? ~(mask / 2) : 0;
  return value_of(wrapped((Range){lo >> position % 4 * 8 & mask, hi >> position % 4 * 8 & mask}, bottom, bottom + mask));
}

INLINE void write_at(Explorer *e, uint64_t position, uint32_t size, Value value) {
  if (size == 4 && position % 4 == 0) return set_cell(e, position / 4, cell_of(value));
  const uint64_t mask = (1ull << 8 * size) - 1, shift = position % 4 * 8;
  const Cell part = in_bytes(cell_of(value_of(wrapped(range_of(value), 0, mask))));
  for (uint32_t n = 0; n <= (position % 4 + size > 4); n++) {
    const Cell old = in_bytes(e->cells[position / 4 + n]);
    const uint32_t written = mask << shift >> 32 * n;
    const uint32_t lo = ((uint64_t)part.lo << shift >> 32 * n) & written;
    const uint32_t inverted_hi = ((uint64_t)part.inverted_hi << shift >> 32 * n) & written;
    set_cell(e, position / 4 + n, (Cell){(old.lo & ~written) | lo, (old.inverted_hi & ~written) | inverted_hi});
  }
}

static void forget_positions(Explorer *e, uint64_t from, uint64_t end) {
  for (; from < end && from % 4; from++) write_at(e, from, 1, ANYTHING);
  for (; from < end && end % 4; end--) write_at(e, end - 1, 1, ANYTHING);
  for (uint64_t index = from / 4, stop; index < end / 4; index = stop) {
    stop = least((index / BLOCK + 1) * BLOCK, end / 4);
    if (!e->informed[index / BLOCK]) continue;
    for (uint64_t each = index; each < stop; each++) set_cell(e, each, (Cell){0});
    e->informed[index / BLOCK] = stop - index < BLOCK;
  }
}

INLINE Range addresses_of(Extent extent) { return (Range){extent.start, (int64_t)extent.start + extent.size - 1}; }
INLINE Range part_in(const Region *r, Range bytes) { return within(bytes, r->base, r->base + (r->size - 1ll)); }

static void forget(Explorer *e, Range bytes) {
  for (const Region *region = e->system.memories; region < e->system.memories + MEMORIES; region++) {
    const Range part = part_in(region, bytes);
    if (part.lo <= part.hi) forget_positions(e, position_in(e, region, part.lo), position_in(e, region, part.hi) + 1);
  }
}

/* Something is written somewhere among these bytes. Generated code keeps an index that data decides inside its tensor,
 * though intervals cannot always show that. */
static void write_somewhere(Explorer *e, Range bytes) {
  const Range stacks = addresses_of(e->subject.stacks);
  if (stacks.lo <= bytes.lo && bytes.hi <= stacks.hi) return forget(e, bytes);
  for (const Extent *tensors = e->subject.tensors; tensors->size; tensors++)
    forget(e, within(addresses_of(*tensors), bytes.lo, bytes.hi));
}

/* For the jobs of units, which name a memory and an offset in it. */
static inline uint64_t job_reads(Run *run, int memory, int64_t offset, uint32_t size) {
  Explorer *const e = (Explorer *)run->system;
  uint64_t value = 0;
  for (uint32_t done = 0; done < size; done += 4) {
    const Value got = read_at(e, 4ull * e->first_cell[memory] + offset + done, least(size, 4), 0);
    e->read_unknown |= !is_exact(got), value |= (uint64_t)(uint32_t)got.lo << 8 * done;
  }
  return value;
}

static inline void job_writes(Run *run, int memory, int64_t offset, uint32_t size, uint64_t value, int is_computed) {
  Explorer *const e = (Explorer *)run->system;
  for (uint32_t done = 0; done < size; done += 4) {
    const Value put = is_computed && !e->read_unknown ? exactly(value >> 8 * done) : ANYTHING;
    write_at(e, 4ull * e->first_cell[memory] + offset + done, least(size, 4), put);
  }
  e->read_unknown = 0;
}
