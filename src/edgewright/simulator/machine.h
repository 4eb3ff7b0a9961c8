/* The interpreter's interface. Python reads this file too, so it holds declarations and nothing else. */

typedef enum {
  HALTED, AT_BREAKPOINT, OUT_OF_CYCLES, BAD_INSTRUCTION, BAD_JUMP, BAD_LOAD, BAD_STORE, MISALIGNED, BAD_LOOP
} Stop;

typedef struct {
  uint8_t *bytes;
  uint32_t base, size, writable, wait_cycles, femtojoules; /* the energy is for each byte */
} Region;

/* A decoded instruction. There is one for every halfword of the code. */
typedef struct {
  int32_t imm;
  uint32_t pc, femtojoules;
  uint16_t handler, kind, cycles; /* the handler is its kind, or a breakpoint */
  uint8_t rd, rs1, rs2, rs3, size, traits;
} Op;

typedef struct {
  uint32_t start, end, count;
  int32_t back_edge_cycles; /* corrects the stall after the body's last instruction */
} Loop;

/* All of a core's state, so that it can stop and resume at any instruction. */
typedef struct {
  int32_t x[65]; /* x0 to x31, f0 to f31, and a sink for writes to x0 */
  uint32_t pc, flags, rounding, status;
  Loop loops[2];
  uint64_t instructions, cycles, femtojoules;
  uint32_t fault_address;
  Region regions[2];
  Op *code; /* code_size / 2 + 2 of them */
  uint32_t code_base, code_size;
} Machine;

void machine_decode(Machine *m, const uint8_t *code);
void machine_break_at(Machine *m, uint32_t address);
/* Runs until it stops by itself, or until the first jump after `until` cycles. It passes a breakpoint at pc. */
Stop machine_run(Machine *m, uint64_t until);
