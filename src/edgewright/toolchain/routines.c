/* The library functions that C compilers may call unasked. */
#include <stddef.h>
#include <stdint.h>

typedef uint32_t word __attribute__((may_alias));

void *memcpy(void *restrict to, const void *restrict from, size_t count) {
  unsigned char *out = to;
  const unsigned char *in = from;
  if (!(((uintptr_t)out | (uintptr_t)in) & 3))
    for (; count >= 4; count -= 4, out += 4, in += 4) *(word *)out = *(const word *)in;
  while (count--) *out++ = *in++;
  return to;
}

void *memset(void *to, int value, size_t count) {
  unsigned char *out = to;
  if (!((uintptr_t)out & 3))
    for (; count >= 4; count -= 4, out += 4) *(word *)out = (unsigned char)value * 0x01010101u;
  while (count--) *out++ = (unsigned char)value;
  return to;
}

#ifndef __clang__
/* GCC's own run-time library has no square root, and a bare-metal GCC may have no other. It rounds to nearest. */
__attribute__((weak)) float sqrtf(float x) {
  union { float real; uint32_t bits; } value = {x};
  if (value.bits << 1 == 0 || value.bits == 0x7f800000) return x;
  if (value.bits > 0x7f800000) return __builtin_nanf("");
  int32_t exponent = value.bits >> 23;
  uint32_t rest = exponent ? (value.bits & 0x7fffff) | 0x800000 : value.bits << 1, root = 0;
  for (; rest < 0x800000; rest <<= 1) exponent--;
  rest <<= exponent & 1 ? 1 : 2;
  for (uint32_t bit = 1u << 24; bit; bit >>= 1, rest <<= 1)
    if (rest >= 2 * root + bit) rest -= 2 * root + bit, root += bit;
  value.bits = ((uint32_t)(exponent + 125) >> 1 << 23) + ((root + 1) >> 1);
  return value.real;
}
#endif
