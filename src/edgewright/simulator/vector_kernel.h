/* The loops around the vector table's expressions. */

/* `b_step` is 0 if one chunk of `bs` serves for all. `cs` holds the third operands, or a fold's mask if it has one. */
#define KERNEL(name) \
  void name(uint8_t *ds, const uint8_t *as, const uint8_t *bs, const uint8_t *cs, uint32_t count, uint32_t b_step, \
            int32_t rounding, uint8_t *restrict saturated)

/* Elements are done a chunk at a time, which the host's own vectors can do. The last chunk may run past the count. */
#define CHUNK(b_size) ((b_size) == 4 ? 4 : 8)

/* The printer takes a variable to have the signed type that holds all its values. */
#define EXACT(T) const __typeof__(_Generic((T)0, uint32_t: (int64_t)0, default: (int32_t)0))

/* A chunk is read before it is written, which is all that the legal overlaps need. */
#define LANES(D, A, B, C, ...) \
  enum { N = CHUNK(sizeof(B)) }; \
  _Pragma("clang loop unroll(disable) vectorize(disable)") \
  for (uint64_t i = 0; i < count; i += N, bs += b_step * N * sizeof(B)) { \
    D d_chunk[N]; A a_chunk[N]; B b_chunk[N]; C c_chunk[N]; \
    __builtin_memcpy(a_chunk, as + i * sizeof(A), sizeof a_chunk); \
    __builtin_memcpy(b_chunk, bs, sizeof b_chunk); \
    __builtin_memcpy(c_chunk, cs + i * sizeof(C), sizeof c_chunk); \
    _Pragma("clang loop unroll(disable)") \
    for (int n = 0; n < N; n++) { \
      EXACT(A) a = a_chunk[n]; EXACT(B) b = b_chunk[n]; EXACT(C) c = c_chunk[n]; \
      D result; \
      __VA_ARGS__ \
      d_chunk[n] = result; \
    } \
    __builtin_memcpy(ds + i * sizeof(D), d_chunk, sizeof d_chunk); \
  }

#define FOLD(D, A, B, C, ...) \
  D result; \
  __builtin_memcpy(&result, bs, sizeof result); \
  _Pragma("clang loop unroll(disable) vectorize(disable)") \
  for (uint32_t i = 0; i < count; i++) { \
    if (cs && !(cs[i / 8] >> i % 8 & 1)) continue; \
    A element; \
    __builtin_memcpy(&element, as + i * sizeof element, sizeof element); \
    EXACT(A) a = element; EXACT(B) b = result; \
    __VA_ARGS__ \
  } \
  __builtin_memcpy(ds, &result, sizeof result);
