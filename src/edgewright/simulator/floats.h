/* RISC-V single precision on bit patterns, with every rounding mode and exception flag.
 * Each result is first found as a double, exact or rounded to odd, so that rounding it again is correct. */
#include <stdint.h>

enum { TO_EVEN, TO_ZERO, DOWN, UP, TO_LARGER };
enum { INEXACT = 1, UNDERFLOW = 2, OVERFLOW = 4, DIVIDE_BY_ZERO = 8, INVALID = 16 };
#define SIGN 0x80000000u
#define ONE 0x3f800000u
#define INFINITE 0x7f800000u
#define QUIET_NAN 0x7fc00000u

typedef union { uint32_t bits; float value; } Single;
typedef union { uint64_t bits; double value; } Double;

static inline double widen(uint32_t a) { return ((Single){.bits = a}).value; }
static inline int is_nan(uint32_t a) { return (a & ~SIGN) > INFINITE; }
static inline int is_signalling(uint32_t a) { return is_nan(a) && !(a & 0x400000); }
static inline int is_near_the_limits(uint32_t a) { return (a & ~SIGN) - 0x1000000 >= INFINITE - 0x1000000; }

/* The result of an operation that gave no number. */
static inline uint32_t no_number(uint32_t *flags, uint32_t a, uint32_t b, uint32_t c) {
  const int passed_on = is_nan(a) || is_nan(b) || is_nan(c);
  if (!passed_on || is_signalling(a) || is_signalling(b) || is_signalling(c)) *flags |= INVALID;
  return QUIET_NAN;
}

/* A magnitude with its low `drop` bits rounded away. */
static inline uint64_t round_bits(int mode, int negative, uint64_t magnitude, int drop, int *inexact) {
  drop = drop > 60 ? 60 : drop;
  const uint64_t kept = magnitude >> drop, rest = magnitude - (kept << drop), half = (1ull << drop) >> 1;
  *inexact = rest != 0;
  if (!rest || mode == TO_ZERO) return kept;
  if (mode == DOWN || mode == UP) return kept + (negative == (mode == DOWN));
  return kept + (rest > half || (rest == half && (mode == TO_LARGER || kept & 1)));
}

static inline uint64_t significand(Double d) { return (d.bits & ((1ull << 52) - 1)) | 1ull << 52; }
static inline int exponent(Double d) { return (int)(d.bits >> 52 & 0x7ff) - 1023; }

static uint32_t round_slowly(uint32_t *flags, int mode, double exact) {
  const Double d = {.value = exact};
  const int negative = (int)(d.bits >> 63), power = exponent(d), below = power < -126 ? -126 - power : 0;
  if (exact == 0 || power == 1024) return ((Single){.value = (float)exact}).bits;
  int inexact, ignored;
  const uint64_t rounded = round_bits(mode, negative, significand(d), 29 + below, &inexact);
  uint64_t bits = below ? rounded : ((uint64_t)(power + 126) << 23) + rounded;
  /* Tininess is judged after rounding, as if the exponent had no limit. */
  const int tiny = power + (int)(round_bits(mode, negative, significand(d), 29, &ignored) >> 24) < -126;
  if (inexact) *flags |= INEXACT | (tiny ? UNDERFLOW : 0);
  if (bits >= INFINITE) {
    *flags |= OVERFLOW | INEXACT;
    bits = INFINITE - (mode == TO_ZERO || mode == (negative ? UP : DOWN));
  }
  return (uint32_t)bits | (negative ? SIGN : 0);
}

static inline uint32_t float_round(uint32_t *flags, int mode, double exact) {
  const Single nearest = {.value = (float)exact};
  if (mode != TO_EVEN || is_near_the_limits(nearest.bits)) return round_slowly(flags, mode, exact);
  *flags |= nearest.value != exact;
  return nearest.bits;
}

__attribute__((noinline)) static uint32_t fuse_slowly(uint32_t *flags, int mode, uint32_t a, uint32_t b, uint32_t c) {
  const double product = widen(a) * widen(b), addend = widen(c);
  Double sum = {.value = product + addend};
  /* Infinity times zero is invalid whatever is added. */
  if (sum.value != sum.value) return no_number(flags, a, b, product != product && !is_signalling(c) ? 0 : c);
  if (sum.value == 0 && mode == DOWN) return (a ^ b | c) & SIGN;
  const double part = sum.value - product, error = (product - (sum.value - part)) + (addend - part);
  if ((error < 0 || error > 0) && !(sum.bits & 1)) sum.bits += (error > 0) == (sum.value > 0) ? 1 : -1;
  return float_round(flags, mode, sum.value);
}

/* Rounding twice to nearest goes wrong only from a midpoint. Once INEXACT is set, a normal result adds no flag. */
static inline uint32_t float_fused(uint32_t *flags, int mode, uint32_t a, uint32_t b, uint32_t c) {
  const Double sum = {.value = widen(a) * widen(b) + widen(c)};
  const uint32_t nearest = ((Single){.value = (float)sum.value}).bits;
  const int on_a_midpoint = (sum.bits & 0x1fffffff) == 0x10000000;
  if (mode == TO_EVEN && *flags & INEXACT && !on_a_midpoint && !is_near_the_limits(nearest)) return nearest;
  return fuse_slowly(flags, mode, a, b, c);
}

static inline uint32_t checked(uint32_t *flags, int mode, double result, uint32_t a, uint32_t b) {
  return result != result ? no_number(flags, a, b, 0) : float_round(flags, mode, result);
}

static inline uint32_t float_multiply(uint32_t *flags, int mode, uint32_t a, uint32_t b) {
  return checked(flags, mode, widen(a) * widen(b), a, b);
}

static inline uint32_t float_divide(uint32_t *flags, int mode, uint32_t a, uint32_t b) {
  if (!(b & ~SIGN) && a & ~SIGN && (a & ~SIGN) < INFINITE) *flags |= DIVIDE_BY_ZERO;
  return checked(flags, mode, widen(a) / widen(b), a, b);
}

static inline uint32_t float_root(uint32_t *flags, int mode, uint32_t a) {
  return checked(flags, mode, __builtin_sqrt(widen(a)), a, 0);
}

static inline uint32_t float_to_integer(uint32_t *flags, int mode, uint32_t a, int64_t least, int64_t most) {
  const Double d = {.value = widen(a)};
  const int negative = a & SIGN && !is_nan(a);
  int inexact = 0;
  int64_t whole = 0;
  if (exponent(d) > 40) whole = 1ll << 40;
  else if (d.value != 0) whole = (int64_t)round_bits(mode, negative, significand(d), 52 - exponent(d), &inexact);
  whole = negative ? -whole : whole;
  *flags |= whole < least || whole > most ? INVALID : inexact;
  return (uint32_t)(whole < least ? least : whole > most ? most : whole);
}

static inline uint32_t extreme(uint32_t *flags, uint32_t a, uint32_t b, int greater) {
  if (is_signalling(a) || is_signalling(b)) *flags |= INVALID;
  if (is_nan(a) || is_nan(b)) return !is_nan(a) ? a : !is_nan(b) ? b : QUIET_NAN;
  if (widen(a) == widen(b)) return greater ? a & b : a | b; /* -0 is below +0 */
  return (widen(a) > widen(b)) == greater ? a : b;
}

static inline uint32_t float_min(uint32_t *flags, uint32_t a, uint32_t b) { return extreme(flags, a, b, 0); }
static inline uint32_t float_max(uint32_t *flags, uint32_t a, uint32_t b) { return extreme(flags, a, b, 1); }

static inline uint32_t float_eq(uint32_t *flags, uint32_t a, uint32_t b) {
  if (is_signalling(a) || is_signalling(b)) *flags |= INVALID;
  return widen(a) == widen(b);
}

static inline uint32_t float_lt(uint32_t *flags, uint32_t a, uint32_t b) {
  if (is_nan(a) || is_nan(b)) *flags |= INVALID;
  return widen(a) < widen(b);
}

static inline uint32_t float_le(uint32_t *flags, uint32_t a, uint32_t b) {
  return float_lt(flags, a, b) || widen(a) == widen(b);
}

static inline uint32_t float_class(uint32_t a) {
  const uint32_t magnitude = a & ~SIGN;
  if (is_nan(a)) return is_signalling(a) ? 1 << 8 : 1 << 9;
  const int rank = magnitude == INFINITE ? 3 : magnitude >= 0x800000 ? 2 : magnitude ? 1 : 0;
  return 1u << (a & SIGN ? 3 - rank : 4 + rank);
}
