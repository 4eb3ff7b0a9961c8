/* Intervals, with a function for each primitive of the scalar language. Each holds every result of its operands. */

typedef struct {
  int64_t lo, hi;
} Range;

/* What a register may hold. */
typedef struct {
  int32_t lo, hi;
} Value;

#define ANYTHING ((Value){INT32_MIN, INT32_MAX})
#define INLINE static inline
#define APART static __attribute__((noinline)) /* for what many cases use: copies would take seconds to build */

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE Value exactly(int32_t value) { return (Value){value, value}; }
INLINE int is_exact(Value value) { return value.lo == value.hi; }
INLINE Range range_of(Value value) { return (Range){value.lo, value.hi}; }
INLINE Value either(Value a, Value b) { return (Value){a.lo < b.lo ? a.lo : b.lo, a.hi > b.hi ? a.hi : b.hi}; }
INLINE int is_single(Range a) { return a.lo == a.hi; }
INLINE Range within(Range a, int64_t lo, int64_t hi) { return (Range){most(a.lo, lo), least(a.hi, hi)}; }

/* Into the type that runs from `lo` to `hi`. */
INLINE Range wrapped(Range a, int64_t lo, int64_t hi) {
  const uint64_t width = (uint64_t)a.hi - a.lo, mask = hi - lo, first = ((uint64_t)a.lo - lo) & mask;
  return width > mask - first ? (Range){lo, hi} : (Range){lo + first, lo + first + width};
}

INLINE Range unsigned_of(Value value) { return wrapped(range_of(value), 0, UINT32_MAX); }

INLINE Value value_of(Range a) {
  const Range low_word = wrapped(a, INT32_MIN, INT32_MAX);
  return (Value){low_word.lo, low_word.hi};
}

INLINE Range corners(int64_t a, int64_t b, int64_t c, int64_t d) {
  return (Range){least(least(a, b), least(c, d)), most(most(a, b), most(c, d))};
}

INLINE Range range_add(Range a, Range b) { return (Range){a.lo + b.lo, a.hi + b.hi}; }
INLINE Range range_sub(Range a, Range b) { return (Range){a.lo - b.hi, a.hi - b.lo}; }
APART Range range_mul(Range a, Range b) { return corners(a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi); }
INLINE Range range_min(Range a, Range b) { return (Range){least(a.lo, b.lo), least(a.hi, b.hi)}; }
INLINE Range range_max(Range a, Range b) { return (Range){most(a.lo, b.lo), most(a.hi, b.hi)}; }
INLINE Range range_shl(Range a, Range n) { return range_mul(a, (Range){1ll << n.lo, 1ll << n.hi}); }
APART Range range_shift(Range a, Range n) { return corners(a.lo >> n.lo, a.lo >> n.hi, a.hi >> n.lo, a.hi >> n.hi); }
APART Range range_divide(Range a, Range b) { return corners(a.lo / b.lo, a.lo / b.hi, a.hi / b.lo, a.hi / b.hi); }
INLINE Range range_lt(Range a, Range b) { return (Range){a.hi < b.lo, a.lo < b.hi}; }
INLINE Range range_le(Range a, Range b) { return (Range){a.hi <= b.lo, a.lo <= b.hi}; }
INLINE Range range_eq(Range a, Range b) { return (Range){a.hi == b.lo && a.lo == b.hi, a.lo <= b.hi && b.lo <= a.hi}; }

INLINE Range range_where(Range condition, Range a, Range b) {
  if (condition.lo > 0 || condition.hi < 0) return a;
  return is_single(condition) ? b : (Range){least(a.lo, b.lo), most(a.hi, b.hi)};
}

INLINE int64_t ones_up_to(uint64_t value) { return value ? UINT64_MAX >> __builtin_clzll(value) : 0; }
INLINE int64_t leading_zeros(uint32_t value) { return value ? __builtin_clz(value) : 32; }
INLINE Range range_clz(Range a) { return (Range){leading_zeros(a.hi), leading_zeros(a.lo)}; }

/* The values of the narrowest signed type that holds both. */
INLINE Range any_bits(Range a, Range b) {
  const int64_t top = ones_up_to(most(most(a.hi, ~a.lo), most(b.hi, ~b.lo)));
  return (Range){~top, top};
}

INLINE Range masked(Range a, int64_t mask) {
  if (is_single(a) || !(~mask & (~(uint64_t)mask + 1))) return (Range){a.lo & mask, a.hi & mask};
  if (mask >= 0 && mask == ones_up_to(mask)) return wrapped(a, 0, mask);
  if (a.lo >= 0) return (Range){0, mask < 0 ? a.hi : least(a.hi, mask)};
  return mask >= 0 ? (Range){0, mask} : any_bits(a, (Range){mask, mask});
}

APART Range range_and(Range a, Range b) {
  if (is_single(a) || is_single(b)) return is_single(b) ? masked(a, b.lo) : masked(b, a.lo);
  if (a.lo >= 0 || b.lo >= 0) return (Range){0, a.lo < 0 ? b.hi : b.lo < 0 ? a.hi : least(a.hi, b.hi)};
  return (Range){any_bits(a, b).lo, most(a.hi, b.hi)};
}

INLINE Range inverted(Range a) { return (Range){~a.hi, ~a.lo}; }
INLINE Range range_or(Range a, Range b) { return inverted(range_and(inverted(a), inverted(b))); }

APART Range range_xor(Range a, Range b) {
  if (is_single(a) && is_single(b)) return (Range){a.lo ^ b.lo, a.lo ^ b.lo};
  if (is_single(b) && (b.lo == 0 || b.lo == -1)) return b.lo ? inverted(a) : a;
  const Range any = any_bits(a, b);
  return a.lo >= 0 && b.lo >= 0 ? (Range){0, any.hi} : any;
}

/* Each is next to its opposite. */
typedef enum { EQUAL, UNEQUAL, LESS, NOT_LESS, BELOW, NOT_BELOW } Relation;

INLINE Range without(Range a, Range b) {
  return is_single(b) ? (Range){a.lo + (a.lo == b.lo), a.hi - (a.hi == b.lo)} : a;
}

INLINE int keep(Value *value, Range allowed) {
  if (allowed.lo > allowed.hi) return 0;
  const Range kept = within(range_of(value_of(allowed)), value->lo, value->hi);
  *value = (Value){kept.lo, kept.hi};
  return kept.lo <= kept.hi;
}

/* Narrows both to the values for which the relation can hold. Gives 0 if there are none. */
INLINE int assume(Relation relation, Value *first, Value *second) {
  const Range a = relation >= BELOW ? unsigned_of(*first) : range_of(*first);
  const Range b = relation >= BELOW ? unsigned_of(*second) : range_of(*second);
  switch (relation) {
    case EQUAL: return keep(first, b) && keep(second, a);
    case UNEQUAL: return keep(first, without(a, b)) && keep(second, without(b, a));
    case LESS: case BELOW: return keep(first, within(a, a.lo, b.hi - 1)) && keep(second, within(b, a.lo + 1, b.hi));
    default: return keep(first, within(a, b.lo, a.hi)) && keep(second, within(b, b.lo, a.hi));
  }
}
