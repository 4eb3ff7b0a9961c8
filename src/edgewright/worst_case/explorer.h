/* The explorer's interface. Python reads this file too, so it holds declarations and nothing else. */

typedef enum {
  GOING_ON, BOUNDED, WAITS_AT_BARRIER, OPEN_LOOP, UNKNOWN_JUMP, UNKNOWN_SETTING, UNKNOWN_COMMAND, UNSETTLED, TOO_MANY_PATHS,
  FAULTS, NO_ROOM
} Outcome;

/* An instruction's turn among the others. There is one for every halfword of the code. */
typedef struct {
  uint32_t rank;
  uint32_t rank_again; /* for a path that comes back to the head of a loop: after all of that loop's body */
  uint32_t most_returns; /* to the head of a library's loop, where that is known; or zero */
  uint32_t layer; /* the number, plus one, of the layer whose label is here */
  uint32_t is_never_negative; /* its result, for a reason that intervals cannot see */
} Place;

typedef struct {
  uint32_t start, size;
} Extent;

typedef struct {
  const void *booted; /* a System whose core 0 is about to run the model, and whose others wait at the barrier */
  const Place *places;
  const Extent *known, *tensors; /* both end with an empty one */
  Extent stacks;
  uint32_t layer_count;
} Subject;

typedef struct {
  uint64_t steps, cycles;
  uint64_t *spent; /* in each layer, and then before the first */
  uint32_t first_layer; /* no run's lowest-numbered layer is a later one */
  uint32_t layer, pc; /* the latest label's number plus one, and where the explorer stopped */
} Findings;

/* Gives null if there is no room. */
struct Explorer *explorer_new(const Subject *subject, Findings *findings);
/* Gives GOING_ON after some millions of instructions, and can then be called again. */
Outcome explorer_run(struct Explorer *e);
void explorer_free(struct Explorer *e);
