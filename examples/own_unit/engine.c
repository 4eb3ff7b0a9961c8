/* The engine of chip.py, as a designer's model in C. `edgewright verify --unit` declares what it calls. */
#include <stdint.h>

static uint32_t registers[16];

void unit_reset(void) {}

uint32_t unit_read(uint32_t offset) { return offset == 0x04 ? 0 : registers[offset / 4 % 16]; }

void unit_write(uint32_t offset, uint32_t value) {
  registers[offset / 4 % 16] = value;
  if (offset != 0x00) return;
  const uint32_t rows = registers[7] & 0xFFFF, outputs = registers[8] & 0xFFFF, inputs = registers[8] >> 16;
  for (uint32_t n = 0; n < rows * outputs; n++) {
    const uint32_t x = registers[4] + n / outputs * inputs, w = registers[5] + n % outputs * inputs;
    uint32_t sum = 0;
    for (uint32_t d = 0; d < inputs; d++) sum += (uint32_t)((int8_t)memory_load(x + d) * (int8_t)memory_load(w + d));
    for (int byte = 0; byte < 4; byte++) memory_store(registers[6] + 4 * n + byte, (uint8_t)(sum >> 8 * byte));
  }
}
