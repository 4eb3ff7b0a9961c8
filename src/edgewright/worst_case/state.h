/* What the explorer keeps: paths through the program, and what is known of memory. */

enum { REGISTERS = sizeof ((Machine *)0)->x / sizeof(int32_t), PATHS = 64, DEPTHS = 32 };
enum { IN_MAIN, IN_MODEL, IN_LAYER }; /* depths of calls */

/* A word of memory: one interval, or one for each byte. All zeros stand for four unknown bytes. */
typedef struct {
  uint32_t lo, inverted_hi, is_whole;
} Cell;

typedef struct {
  uint32_t index;
  Cell cell;
} Change;

/* The cycles of each layer so far, and last those before any. Paths share one until they pass a label or meet. */
typedef struct {
  uint32_t users, first_layer;
  uint64_t opened_at;
  struct {
    uint64_t spent, is_open; /* the cycles since `opened_at` may belong to each open one */
  } lines[];
} Ledger;

/* Stands for all the runs that may be at one instruction. */
typedef struct {
  Value x[REGISTERS];
  Op *op;
  uint32_t depth, rank;
  uint64_t cycles;
  uint64_t accesses; /* to banked memory, since the last barrier */
  uint64_t lag; /* from the last barrier until the other cores reach the next, if this one and the units let them */
  uint32_t just_loaded; /* the vector registers that the instruction before loaded */
  Ledger *ledger;
  /* While the path runs, the machine has these. */
  Loop loops[2];
  uint32_t vector_setting;
  /* The step at which it was last set aside or joined, and the count of cached accesses then. */
  uint64_t parked_at, cache_time;
} Path;

/* Where a waiting path's memory differs from the running path's. */
typedef struct {
  Change *changes;
  uint32_t count, room;
} Differences;

/* Since a path last entered a loop: how often it came back, and how often data could have ended the loop instead. */
typedef struct {
  uint64_t returns, open_returns, entered_at, seen_at;
} Visits;

typedef struct Explorer {
  System system; /* first, so that a job can find the rest */
  Subject subject;
  Findings *findings;
  Outcome trouble; /* from where none can be returned */
  uint64_t steps;

  Path paths[PATHS], *running, *waiting[PATHS]; /* the last that waits is the next to run */
  uint32_t waiting_count;
  uint64_t in_use, parked; /* a bit for each path */
  Visits *visits; /* one for every halfword of the code */
  Machine *core;
  Path workers[16];
  Op *calls[16][DEPTHS];

  Cell *cells; /* the running path's memory */
  uint64_t *differing; /* for each cell, the waiting paths that have their own */
  uint8_t *informed; /* for each block of cells, whether anything may be known of it */
  uint32_t first_cell[12];
  Differences differences[PATHS];
  int read_unknown; /* whether a job has, since its last write */

  uint64_t released_at, rivals; /* the last barrier's end, and the other cores' accesses to banks until the next */
  uint64_t rates[64]; /* the most that each lane takes of the banks in this layer, in 256ths of a word a cycle */
  uint64_t units_done_at, longest_wait; /* for a bank that units take */

  uint64_t cache_time, cache_emptied_at, *set_used_at;
} Explorer;

void *calloc(__SIZE_TYPE__ count, __SIZE_TYPE__ size);
void *realloc(void *block, __SIZE_TYPE__ size);
void free(void *block);

#define EACH_BIT(bit, mask) for (uint64_t left = (mask), bit; left && (bit = __builtin_ctzll(left), 1); left &= left - 1)
