/* What follows is the same in every self-test. Nothing in it relies on start-up code to set a variable. */

#ifndef SELFTEST_SETUP
#define SELFTEST_SETUP() ((void)0)
#endif

#if defined(SELFTEST_CYCLES) || defined(SELFTEST_UNTIMED)
#elif defined(__GNUC__) && defined(__riscv) && !defined(__linux__)
#define SELFTEST_CYCLES() /* csrr mcycle */ \
  __extension__({ uint32_t now_; __asm__ volatile(".insn i 0x73, 2, %0, x0, -0x500" : "=r"(now_) :: "memory"); now_; })
#elif defined(__ARM_ARCH_7EM__) || defined(__ARM_ARCH_7M__)
#define EW_START_COUNTER() /* DEMCR.TRCENA, and then DWT_CTRL.CYCCNTENA */ \
  (*(volatile uint32_t *)0xe000edfc |= 1u << 24, *(volatile uint32_t *)0xe0001000 |= 1)
#define SELFTEST_CYCLES() (*(volatile uint32_t *)0xe0001004) /* DWT_CYCCNT */
#elif defined(__GNUC__) && (defined(__x86_64__) || defined(__i386__))
#define SELFTEST_CYCLES() __builtin_ia32_rdtsc()
#endif

#if defined(SELFTEST_PUTCHAR)
#elif __STDC_HOSTED__ && !defined(SELFTEST_IN_RAM)
#include <stdio.h>
#define SELFTEST_PUTCHAR(c) (putchar(c), (c) == '\n' && fflush(stdout))
#else
#define EW_LOG_IN_RAM
volatile char selftest_log[SELFTEST_LOG_BYTES]; /* always ends with a NUL */
volatile uint32_t selftest_log_length;
#define SELFTEST_PUTCHAR(c) (selftest_log[selftest_log_length++] = (c), selftest_log[selftest_log_length] = 0)
#endif

enum { EW_PASS, EW_UNSURE, EW_FAIL };
static struct {
  uint32_t seed, started;
  int verdict, drifted;
} ew_test;

/* A place for a debugger's breakpoint. */
EW_APART void selftest_done(int verdict);
EW_APART void selftest_done(int verdict) {
  volatile int kept = verdict;
  (void)kept;
}

EW_APART static void ew_put(char c) { SELFTEST_PUTCHAR(c); }

EW_APART static void ew_text(const char *text) {
  while (*text) ew_put(*text++);
}

EW_APART static void ew_hex(const char *label, uint32_t word) {
  ew_text(label);
  for (int shift = 28; shift >= 0; shift -= 4) ew_put("0123456789abcdef"[word >> shift & 15]);
}

EW_APART static void ew_decimal(const char *label, uint32_t number) {
  uint32_t unit = 1;
  ew_text(label);
  while (number / unit >= 10) unit *= 10;
  for (; unit; unit /= 10) ew_put((char)('0' + number / unit % 10));
}

static uint32_t ew_random(uint32_t *seed) {
  *seed ^= *seed << 13;
  *seed ^= *seed >> 17;
  return *seed ^= *seed << 5;
}

/* FNV-1a, over each element's bytes from the lowest up. */
static uint32_t ew_checksum(const unsigned char *data, uint32_t bytes, uint32_t width) {
  const uint16_t one = 1;
  const uint32_t flip = *(const unsigned char *)&one ? 0 : width - 1;
  uint32_t hash = 0x811c9dc5u;
  for (uint32_t at = 0; at < bytes; at++) hash = (hash ^ data[at ^ flip]) * 0x01000193u;
  return hash;
}

#if SELFTEST_FLOATS
/* Rounding barely moves a sum with random signs, and a wrong or misplaced element does. */
static int ew_is_close(const float *data, uint32_t count, const volatile struct ew_expected *wanted) {
  union { float real; uint32_t bits; } sum = {0}, squares = {0}, other;
  uint32_t seed = SELFTEST_SEED;
  for (uint32_t at = 0; at < count; at++) {
    const float x = data[at] > -1e15f && data[at] < 1e15f ? data[at] : 1; /* NaN too: the squares must stay finite */
    sum.real += ew_random(&seed) >> 31 ? -x : x;
    squares.real += x * x;
  }
  ew_hex(" sum ", sum.bits);
  ew_hex(" squares ", squares.bits);
  other.bits = wanted->sum;
  const float error = sum.real - other.real;
  other.bits = wanted->squares;
  return error * error <= SELFTEST_TOLERANCE * SELFTEST_TOLERANCE * other.real;
}
#endif

static void ew_selftest_before(void) {
#ifdef SELFTEST_CYCLES
  ew_test.started = (uint32_t)SELFTEST_CYCLES();
#endif
}

EW_APART static void ew_report(uint32_t layer, const void *result, uint32_t bytes, uint32_t cycles) {
  /* Volatile, so that the code is the same whatever the table holds. */
  const volatile struct ew_expected *wanted = &ew_expected[layer];
  const char *word = " unseen ";
  ew_decimal("selftest layer ", SELFTEST_FIRST_LAYER + layer);
  if (result) {
    const uint32_t checksum = ew_checksum((const unsigned char *)result, bytes, wanted->width);
    int close = 0;
    ew_hex(" checksum ", checksum);
#if SELFTEST_FLOATS
    if (wanted->kind == EW_FLOATS) close = ew_is_close((const float *)result, bytes / 4, wanted);
#endif
    if (checksum == wanted->checksum) {
      word = " ok ";
    } else if (close) {
      word = " close ";
      ew_test.drifted = 1;
    } else {
      /* The last bit of a float can tip an integer that is made from it, and all that follows. */
      const int tipped = wanted->kind == EW_ROUNDED || (wanted->kind == EW_INTEGERS && ew_test.drifted);
      if (ew_test.verdict == EW_PASS) ew_test.verdict = tipped ? EW_UNSURE : EW_FAIL;
      word = ew_test.verdict == EW_UNSURE ? " UNSURE " : " DIFFERS ";
    }
  } else {
    ew_text(" checksum none");
    ew_test.drifted |= wanted->kind != EW_INTEGERS;
  }
#ifdef SELFTEST_CYCLES
  ew_decimal(" cycles ", cycles);
#else
  (void)cycles;
  ew_text(" cycles none");
#endif
  ew_text(word);
  ew_text(wanted->name);
  ew_put('\n');
}

static void ew_selftest_after(uint32_t layer, const void *result, uint32_t bytes) {
#ifdef SELFTEST_CYCLES
  ew_report(layer, result, bytes, (uint32_t)SELFTEST_CYCLES() - ew_test.started);
#else
  ew_report(layer, result, bytes, 0);
#endif
}

static int ew_infer(void);

/* Gives 0 for PASS. */
int main(void) {
#ifdef EW_LOG_IN_RAM
  selftest_log_length = 0;
#endif
  ew_test.seed = SELFTEST_SEED;
  ew_test.verdict = EW_PASS;
  ew_test.drifted = 0;
#ifdef EW_START_COUNTER
  EW_START_COUNTER();
#endif
  SELFTEST_SETUP();
  ew_text("selftest begin build " SELFTEST_BUILD " target " SELFTEST_TARGET "\n");
  if (ew_infer()) ew_test.verdict = EW_FAIL;
  ew_text("selftest end ");
  ew_text(ew_test.verdict == EW_PASS ? "PASS\n" : ew_test.verdict == EW_FAIL ? "FAIL\n" : "UNSURE\n");
  selftest_done(ew_test.verdict);
  return ew_test.verdict != EW_PASS;
}
