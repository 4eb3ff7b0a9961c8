#include "digits.h"
#include "land.h"

extern "C" void print(const char *text);

// An arena is free between calls, so both models use the larger one. States are their own.
alignas(64) static unsigned char arena[DIGITS_ARENA_BYTES > LAND_ARENA_BYTES ? DIGITS_ARENA_BYTES : LAND_ARENA_BYTES];
alignas(64) static unsigned char digits_state[DIGITS_STATE_BYTES + 1], land_state[LAND_STATE_BYTES + 1];
static int8_t digit[DIGITS_PIXELS_COUNT], scores[DIGITS_SCORES_COUNT];
static int8_t tile[LAND_PIXELS_COUNT], classes[LAND_OUTPUT_COUNT];

template <unsigned count> static void sense(int8_t (&input)[count]) {
  for (unsigned n = 0; n < count; n++) input[n] = static_cast<int8_t>(n * n / 7);
}

template <unsigned count> static void report(const char *name, const int8_t (&output)[count]) {
  uint32_t checksum = 0;
  for (int8_t value : output) checksum = 31 * checksum + static_cast<uint8_t>(value);
  char text[] = " 00000000\n";
  for (int place = 8; place; place--, checksum /= 16) text[place] = "0123456789abcdef"[checksum % 16];
  print(name);
  print(text);
}

extern "C" int main() {
  digits_init(digits_state);
  land_init(land_state);
  sense(digit);
  sense(tile);
  for (int frame = 0; frame < 2; frame++) {
    if (digits_run(digits_state, arena, digit, scores) != DIGITS_OK) return 1;
    if (land_run(land_state, arena, tile, classes) != LAND_OK) return 1;
    report("digits", scores);
    report("land", classes);
  }
  return 0;
}
