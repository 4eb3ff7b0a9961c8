/* What stands in for an operation that has branches of its own. Each is put in place, and hardened with its caller. */
#include <stddef.h>
#include <stdint.h>

typedef unsigned char byte;

int ew_memcmp(const byte *a, const byte *b, size_t count) {
  int found = 0;
  while (count--) found = a[count] != b[count] ? a[count] - b[count] : found;
  return found;
}

void *ew_memcpy(byte *to, const byte *from, size_t count) {
  for (size_t at = 0; at < count; at++) to[at] = from[at];
  return to;
}

void *ew_memset(byte *to, int value, size_t count) {
  for (size_t at = 0; at < count; at++) to[at] = value;
  return to;
}

#define DIVISION(bits) \
  static uint##bits##_t divided##bits(uint##bits##_t a, uint##bits##_t b, int wants_rest) { \
    uint##bits##_t rest = 0; \
    for (int bit = 0; bit < bits; bit++) { \
      const int carried = rest >> (bits - 1); \
      rest = rest << 1 | a >> (bits - 1), a <<= 1; \
      if (carried | (rest >= b)) rest -= b, a |= 1; \
    } \
    return wants_rest ? rest : a; \
  } \
  static uint##bits##_t negated##bits(uint##bits##_t a, int##bits##_t by) { return by < 0 ? -a : a; } \
  uint##bits##_t ew_udiv##bits(uint##bits##_t a, uint##bits##_t b) { return divided##bits(a, b, 0); } \
  uint##bits##_t ew_urem##bits(uint##bits##_t a, uint##bits##_t b) { return divided##bits(a, b, 1); } \
  int##bits##_t ew_sdiv##bits(int##bits##_t a, int##bits##_t b) { \
    return negated##bits(divided##bits(negated##bits(a, a), negated##bits(b, b), 0), a ^ b); \
  } \
  int##bits##_t ew_srem##bits(int##bits##_t a, int##bits##_t b) { \
    return negated##bits(divided##bits(negated##bits(a, a), negated##bits(b, b), 1), a); \
  }
DIVISION(32)
DIVISION(64)

#define SHIFT(name, type, by) \
  type ew_##name##64(type value, uint64_t bits) { \
    value = bits & 1 ? value by 1 : value, value = bits & 2 ? value by 2 : value, value = bits & 4 ? value by 4 : value; \
    value = bits & 8 ? value by 8 : value, value = bits & 16 ? value by 16 : value; \
    return bits & 32 ? value by 32 : value; \
  }
SHIFT(shl, uint64_t, <<)
SHIFT(lshr, uint64_t, >>)
SHIFT(ashr, int64_t, >>)

/* Every place that an access could touch is touched. */
#define SCAN(bits) \
  typedef uint##bits##_t __attribute__((may_alias, aligned(1))) loose##bits; \
  typedef uint##bits##_t __attribute__((may_alias)) whole##bits; \
  SCANNING(bits, loose, 1) \
  SCANNING(bits, whole, bits / 8)
#define SCANNING(bits, kind, step) \
  uint##bits##_t ew_load_##kind##bits(byte *at, size_t count, byte *wanted, uint##bits##_t found) { \
    for (size_t n = 0; n < count; n++) { \
      const uint##bits##_t held = *(kind##bits *)(at + n * (step)); \
      found = at + n * (step) == wanted ? held : found; \
    } \
    return found; \
  } \
  void ew_store_##kind##bits(byte *at, size_t count, byte *wanted, uint##bits##_t value) { \
    for (size_t n = 0; n < count; n++) { \
      const uint##bits##_t held = *(kind##bits *)(at + n * (step)); \
      *(kind##bits *)(at + n * (step)) = at + n * (step) == wanted ? value : held; \
    } \
  }
SCAN(8)
SCAN(16)
SCAN(32)
SCAN(64)
