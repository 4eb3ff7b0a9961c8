// A designer's RTL as the model of a unit. Its memory stalls, so that a design which ignores its handshake is caught.
#define REQUESTS_FOLLOW_INPUTS 1
#include "clocked.h"
#include "obi.h"

void unit_reset(void) { empty_bus(), pulse_reset(); }

void unit_write(uint32_t offset, uint32_t value) { access_register(offset, &value, true, UINT64_MAX / 2); }

uint32_t unit_read(uint32_t offset) {
  uint32_t value = 0;
  return access_register(offset, &value, false, UINT64_MAX / 2), value;
}
