/* The symbolic engine's interface. Python reads this file too, so it holds declarations and nothing else. */

typedef enum {
  /* Terms. Those from ADD on are instructions too, and mean what `ir.expand` leaves of the primitives. */
  LEAF, LINEAR, TABLE, ADD, SUB, MUL, MIN, MAX, DIVIDE, MOD, SHL, SHIFT, AND, OR, XOR, LT, LE, EQ, WHERE, WRAP, WITHIN, CLZ,
  /* A float is its 32 bits. */
  REAL_ADD, REAL_SUB, REAL_MUL, REAL_DIV, REAL_MIN, REAL_MAX, REAL_LT, REAL_LE, REAL_EQ, REAL_SQRT, REAL_FLOAT, REAL_ROUND,
  COPY, LOAD, STORE, REQUIRE, SKIP_UNLESS, REPEAT, STATEMENT, END
} Op;

typedef enum { DONE, STRAYS, RACES, STEERED, TOO_WIDE, NO_ROOM, CONTRADICTS } Outcome;

/* scale * node + offset. Node 0 is the number zero. */
typedef struct {
  int64_t scale, offset;
  uint32_t node;
} Value;

/* A cell is 0 while its byte is unknown, and the byte plus one if that is a number. */
typedef struct {
  uint32_t *cells;
  uint32_t *writers, *readers; /* the turn in which each byte was last written, and first read; 0 if never */
  int64_t size, first, end; /* all that was touched lies from `first` to `end` */
} Region;

/* A load or a store takes the offset `a` in a buffer that starts at `b` and has `c` bytes. */
typedef struct {
  uint8_t op, bits, is_signed;
  uint8_t narrow; /* C computes it in 32 bits */
  uint8_t is_running; /* it is part of an update of a local */
  int32_t d, a, b, c;
  /* A promise's range. `lo` is also a jump's length. It tells a load to refuse bytes of its own statement, and a store
   * that no register or cell holds an unfinished sum after it. */
  int64_t lo, hi;
  Region *region;
} Instruction;

/* One node of a question, whose operands are earlier steps, counted from 1. */
typedef struct {
  uint8_t op, bits, is_signed;
  uint32_t table;
  int64_t lo, hi;
  Value operands[3];
} Step;

typedef enum { AT_SHARED, AT_ANCHORS, AT_INPUTS } Depth;

typedef struct Engine Engine;

Engine *engine_new(uint64_t most_bytes, uint64_t most_boxes);
void engine_free(Engine *e);
/* The reference runs first. Its promises are taken as given, and the code's terms are matched to its own. */
void engine_begin(Engine *e, int is_reference);
/* Fills a buffer with new inputs, each from `lo` to `hi`. */
Outcome engine_inputs(Engine *e, Region *region, int64_t at, int64_t count, int bytes, int64_t lo, int64_t hi, uint32_t *first);
/* Puts the inputs from `first` on in a second buffer, plus `offset`. */
Outcome engine_share(Engine *e, Region *region, int64_t at, int64_t count, int bytes, uint32_t first, int64_t offset);
/* What runs with `together` set is at the same time as what ran before it. */
Outcome engine_run(Engine *e, const Instruction *code, Value *registers, int together, int64_t *fault_at);
Outcome engine_read(Engine *e, Region *region, int64_t at, int64_t count, int bytes, int is_signed, Value *values);
/* Sets `open` for each pair that is not shown equal, and gives the range of all of `wanted`. */
Outcome engine_compare(Engine *e, const Value *wanted, const Value *found, int64_t count, uint8_t *open, int64_t *range);
/* Two values as steps, of which the last two are theirs. Gives how many, or 0 if there are too many. */
uint32_t engine_question(Engine *e, Value wanted, Value found, Depth depth, const Step **steps, const uint32_t **nodes);
uint32_t engine_table(Engine *e, uint32_t table, const int64_t **entries);
/* How many questions were closed by splitting. */
uint64_t engine_splits(Engine *e);
