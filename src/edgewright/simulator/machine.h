/* The interpreter's interface. Python reads this file too, so it holds declarations and nothing else. */

typedef enum {
  HALTED, AT_BREAKPOINT, OUT_OF_CYCLES, AT_BARRIER, BAD_INSTRUCTION, BAD_JUMP, BAD_LOAD, BAD_STORE, MISALIGNED,
  BAD_LOOP, OWNED, BAD_PROTOCOL, BAD_COMMAND, BROKEN_RULE, COMMAND_STRAYS, COMMAND_RACES, NO_TOKEN, TOO_LARGE,
  WORN_OUT, BAD_ENGINE, BAD_CONFIGURATION, FAILED_OUTSIDE
} Stop;

/* The last commands that wrote and read a byte. Each is its number in its lane, times 64, plus the lane. */
typedef struct {
  uint32_t writer, reader;
} Owner;

typedef struct {
  uint8_t *bytes;
  uint32_t base, size, writable, wait_cycles, femtojoules; /* the energy is for each byte */
  uint32_t latency, banks, width, number;
  uint32_t fill_cycles, fill_femtojoules; /* of a cache's line */
  Owner *owners;
  uint64_t *wear, endurance; /* if not null: how often units have written each byte */
  uint64_t *turns; /* for recent and coming cycles: the cycle, and above it the banks that are taken in it */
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

/* What a vector instruction does under the setting with which it last ran. */
typedef struct {
  uint32_t setting; /* inverted, so that a new plan suits none */
  uint32_t cycles, femtojoules; /* beyond those of a plain instruction and of its memory */
  uint32_t reads, writes; /* a bit for each register */
  int32_t immediate;
  uint16_t d, a, b; /* where vd, vs2 and vs1 start in the registers */
  uint16_t count, field_step; /* its elements; and the bytes from a segment's field to the next */
  uint8_t d_size, a_size, b_size; /* the bytes of an element; none in a mask or a scalar */
  uint8_t fields, masked, direct; /* direct: all elements can be done at once, and in place */
  const struct VectorRow *row;
  void (*kernel)(void);
} VectorPlan;

typedef struct {
  uint8_t registers[2112]; /* 32 of up to 512 bits, and room for a kernel to read past the last */
  uint32_t setting; /* vl, a set bit and vtype's low byte; or zero, for vill */
  uint32_t rounding, saturated;
  uint32_t loaded; /* the registers that the latest load wrote */
  uint64_t loaded_at; /* its place in the count of instructions */
  VectorPlan *plans; /* one for every word of the code */
} VectorUnit;

/* All of a core's state, so that it can stop and resume at any instruction. */
typedef struct {
  int32_t x[71]; /* x0 to x31, f0 to f31, a sink for writes to x0, and the six registers of FUSED_LOADS */
  uint32_t pc, flags, rounding, status;
  Loop loops[2];
  uint64_t instructions, cycles, femtojoules;
  uint64_t asleep; /* of its cycles, those at a barrier or waiting for a unit */
  uint32_t fault_address, number, at_barrier, released;
  Region regions[13]; /* those that the cores see, the nearest first; then an empty one */
  Op *code; /* code_size / 2 + 2 of them */
  uint32_t code_base, code_size;
  uint32_t *lines; /* those in its cache */
  struct System *system;
  VectorUnit vector;
} Machine;

/* For each lane, how many of its commands are known to have finished. */
typedef struct {
  uint32_t finished[64];
} Knowledge;

typedef struct {
  uint64_t cycle;
  Knowledge knowledge;
} Token;

typedef struct {
  Knowledge knowledge;
  uint32_t launched, last_job;
  uint64_t busy_from, busy_until;
  uint64_t bytes[12]; /* moved in each memory since it was last idle */
  Token tokens[2][256]; /* from the lane before it, and from the one after */
  uint32_t pushed[2], popped[2];
  uint64_t ends[256]; /* of its latest commands */
  uint64_t shape; /* of an engine that was built to suit, from its first command */
} Lane;

typedef struct {
  uint32_t words[2][257], context, filled, steps_before, launched, multipliers;
  uint64_t links[256]; /* four from each engine of a mesh: when each is free again */
  uint64_t ends[1024]; /* of its latest commands */
  Token done; /* what a wait waits for, and then knows */
} Unit;

typedef struct {
  uint64_t runs, cycles;
} Heat;

/* A core sleeps, or a lane works on a job. A core's track is its number, and a lane's is its number plus 16. */
typedef struct {
  uint32_t track, job;
  uint64_t start, end;
} Span;

typedef struct {
  Heat *heat; /* one for each decoded instruction */
  Span *spans;
  uint32_t *misses; /* their addresses */
  uint64_t span_count, span_room, miss_count, miss_room;
  uint64_t bytes[12]; /* moved in each memory */
} Observations;

typedef struct System {
  Machine cores[16];
  Region memories[12]; /* in the description's order */
  Lane lanes[64];
  Unit units[64];
  Knowledge knowledge; /* the cores' */
  uint32_t core_count, running; /* whether any command may still be unfinished */
  uint64_t femtojoules; /* of the units, and of filling the cache */
  uint32_t launches; /* since it started */
  uint32_t fault_core, fault_job, fault_detail;
  int32_t *tables;
  uint64_t table_room;
  void (*before_launch)(uint32_t job, const uint32_t *words); /* either may be null */
  void (*after_access)(uint32_t address, uint32_t value, int writes); /* of a unit's register */
  /* Another model, such as RTL, stands in for these units, as bits. Each function moves `cycle` on, and gives 0 if it fails. */
  uint64_t units_outside;
  int (*access_outside)(uint32_t address, uint32_t *value, int writes, uint64_t *cycle);
  int (*execute_outside)(uint32_t word, const int32_t *operands, int32_t *result, uint64_t *cycle);
  Observations seen;
} System;

void machine_decode(Machine *m, const uint8_t *code);
void machine_break_at(Machine *m, uint32_t address);
/* Runs until a core stops by itself, or until a jump after `until` cycles. It passes a breakpoint at pc. */
Stop system_run(System *s, uint64_t until);
/* A word of a unit's, as core 0 would read or write it. */
Stop system_access(System *s, uint32_t address, uint32_t *value, int writes);
/* Does what a job means, at once. Each of `words` is one argument. */
Stop system_apply(System *s, uint32_t job, const uint32_t *words);
