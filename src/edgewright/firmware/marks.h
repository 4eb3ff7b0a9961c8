/* Says that so many bytes are secret from here on, or may be known. Each leaves a label and a nop. */
#define EW_MARK(kind, place, bytes) \
  do { \
    const volatile void *const ew_place = (place); \
    const unsigned long ew_bytes = (bytes); \
    register const volatile void *ew_a0 __asm__("a0") = ew_place; \
    register unsigned long ew_a1 __asm__("a1") = ew_bytes; \
    __asm__ volatile("ew_" kind "_%=: nop" : : "r"(ew_a0), "r"(ew_a1) : "memory"); \
  } while (0)
#define EW_SECRET(place, bytes) EW_MARK("secret", place, bytes)
#define EW_PUBLIC(place, bytes) EW_MARK("public", place, bytes)
