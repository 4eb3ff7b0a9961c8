/* What each operation gives on ranges of operands. On single numbers that is exact, and so its whole meaning. */

static const Span WORDS = {INT32_MIN, INT32_MAX}, ANYTHING = {INT64_MIN, INT64_MAX}, NOTHING = {1, 0};

static inline Span point(Wide number) { return (Span){number, number}; }
static inline int is_point(Span span) { return span.lo == span.hi; }
static inline int holds(Span outer, Span inner) { return outer.lo <= inner.lo && inner.hi <= outer.hi; }
static inline Wide least(Wide a, Wide b) { return a < b ? a : b; }
static inline Wide most(Wide a, Wide b) { return a > b ? a : b; }
static inline Span hull(Span a, Span b) { return (Span){least(a.lo, b.lo), most(a.hi, b.hi)}; }
static inline Span between(Wide a, Wide b) { return a < b ? (Span){a, b} : (Span){b, a}; }

static inline Span moved(Span span, int64_t scale, int64_t offset) {
  return between((Wide)(int64_t)span.lo * scale + offset, (Wide)(int64_t)span.hi * scale + offset);
}

static inline Span of_type(int bits, int is_signed) {
  const Wide count = (Wide)1 << bits;
  return is_signed ? (Span){-count / 2, count / 2 - 1} : (Span){0, count - 1};
}

static inline float as_real(Wide bits) {
  const int32_t word = (int32_t)bits;
  float real;
  memcpy(&real, &word, 4);
  return real;
}

static inline Span as_bits(float real) {
  int32_t word;
  memcpy(&word, &real, 4);
  return point(word);
}

static Span real_span(const Step *step, Span first, Span second) {
  const float a = as_real(first.lo), b = as_real(second.lo);
  const int compares = step->op >= REAL_LT && step->op <= REAL_EQ;
  if (!is_point(first) || !is_point(second)) return compares ? (Span){0, 1} : WORDS;
  switch (step->op) {
    case REAL_ADD: return as_bits(a + b);
    case REAL_SUB: return as_bits(a - b);
    case REAL_MUL: return as_bits(a * b);
    case REAL_DIV: return as_bits(a / b);
    case REAL_MIN: return as_bits(b < a ? b : a);
    case REAL_MAX: return as_bits(a < b ? b : a);
    case REAL_LT: return point(a < b);
    case REAL_LE: return point(a <= b);
    case REAL_EQ: return point(a == b);
    case REAL_SQRT: return as_bits(__builtin_sqrtf(a));
    case REAL_FLOAT: return as_bits((float)(int64_t)first.lo);
    default: return a >= -0x1p31f && a < 0x1p31f ? point((int32_t)a) : WORDS;
  }
}

static Span bitwise_span(int op, Span a, Span b) {
  if (is_point(a) && is_point(b)) return point(op == AND ? a.lo & b.lo : op == OR ? a.lo | b.lo : a.lo ^ b.lo);
  if (op == AND && (a.lo >= 0 || b.lo >= 0)) return (Span){0, a.lo < 0 ? b.hi : b.lo < 0 ? a.hi : least(a.hi, b.hi)};
  if (op == AND && is_point(b) && a.lo == -1 && a.hi == 0) return between(b.lo, 0);
  const Span both = hull(a, b);
  Wide limit = 1;
  while (both.hi >= limit || both.lo < -limit) limit *= 2;
  return (Span){both.lo < 0 ? -limit : 0, limit - 1};
}

static inline int leading_zeros(Wide word) { return word ? __builtin_clz((uint32_t)word) : 32; }

#define CORNERS(result) __extension__({ \
    Span all = {0, 0}; \
    for (int corner = 0; corner < 4; corner++) { \
      const int64_t x = (int64_t)(corner & 1 ? a.hi : a.lo), y = (int64_t)(corner & 2 ? b.hi : b.lo); \
      all = corner ? hull(all, point(result)) : point(result); \
    } \
    all; \
  })

/* Operands lie within 64 bits. What C leaves undefined may be anything. */
static inline Span span_of(const Engine *e, const Step *step, Span a, Span b, Span c) {
  switch (step->op) {
    case ADD: return (Span){a.lo + b.lo, a.hi + b.hi};
    case SUB: return (Span){a.lo - b.hi, a.hi - b.lo};
    case MUL: return CORNERS((Wide)x * y);
    case MIN: return (Span){least(a.lo, b.lo), least(a.hi, b.hi)};
    case MAX: return (Span){most(a.lo, b.lo), most(a.hi, b.hi)};
    case DIVIDE: return b.lo < 1 ? ANYTHING : CORNERS(x / y);
    case MOD:
      if (a.lo < 0 || b.lo < 1) return ANYTHING;
      return is_point(a) && is_point(b) ? point((int64_t)a.lo % (int64_t)b.lo) : (Span){0, least(a.hi, b.hi - 1)};
    case SHL: return b.lo < 0 || b.hi > 63 ? ANYTHING : CORNERS((Wide)x * ((Wide)1 << y));
    case SHIFT:
      if (b.lo < 0 || b.hi > 63) return ANYTHING;
      return is_point(b) ? (Span){(int64_t)a.lo >> (int)b.lo, (int64_t)a.hi >> (int)b.lo} : CORNERS(x >> y);
    case AND: case OR: case XOR: return bitwise_span(step->op, a, b);
    case LT: return (Span){a.hi < b.lo, a.lo < b.hi};
    case LE: return (Span){a.hi <= b.lo, a.lo <= b.hi};
    case EQ: return (Span){is_point(a) && is_point(b) && a.lo == b.lo, a.lo <= b.hi && b.lo <= a.hi};
    case WHERE: return a.lo > 0 || a.hi < 0 ? b : is_point(a) ? c : hull(b, c);
    case WITHIN: return a.hi < step->lo || a.lo > step->hi ? NOTHING : (Span){most(a.lo, step->lo), least(a.hi, step->hi)};
    case CLZ: return holds(of_type(32, 0), a) ? (Span){leading_zeros(a.hi), leading_zeros(a.lo)} : ANYTHING;
    case WRAP: {
      const Span type = of_type(step->bits, step->is_signed);
      const Wide turns = (a.lo - type.lo) >> step->bits, lost = turns * ((Wide)1 << step->bits);
      return turns == (a.hi - type.lo) >> step->bits ? (Span){a.lo - lost, a.hi - lost} : type;
    }
    case TABLE: {
      const Run table = e->tables.at[step->table];
      if (a.lo < 0 || a.hi >= table.count) return of_type(step->bits + 1, 1);
      Span all = point(e->entries.at[table.first + (int64_t)a.lo]);
      for (int64_t n = (int64_t)a.lo; n <= a.hi; n++) all = hull(all, point(e->entries.at[table.first + n]));
      return all;
    }
    default: return real_span(step, a, b);
  }
}
