/* What Unicorn's hooks count. Python reads this file too, so it has no directives. */
typedef struct {
  int (*stop)(void *engine);
  uint32_t code_base, code_size;
  uint64_t *runs;    /* of the block that starts at each halfword of the code */
  uint32_t *lengths; /* its bytes */
  uint64_t jumps;
  uint32_t start, end; /* of the latest block */
  int64_t fuel;        /* bytes of code that may still run */
  uint32_t resumed;    /* a breakpoint here is passed once */
  uint32_t reason, pc; /* why and where a hook stopped the engine */
} Tally;

enum { RUNNING, AT_BREAKPOINT, OUT_OF_FUEL, OUTSIDE_CODE };

void on_block(void *engine, uint64_t address, uint32_t length, Tally *tally);
void on_breakpoint(void *engine, uint64_t address, uint32_t length, Tally *tally);
