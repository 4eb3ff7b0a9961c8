/* The simulator's jobs, on what is known of memory. Who owns a byte is the simulator's to check. */

static inline uint64_t job_reads(Run *run, int memory, int64_t offset, uint32_t size);
static inline void job_writes(Run *run, int memory, int64_t offset, uint32_t size, uint64_t value, int is_computed);

#undef GET
#undef PEEK
#undef PUT
#undef READY
/* Nothing tells here which commands an engine waits for, so it is taken to wait for all. */
#define READY(unit, run) ((unit)->done.cycle)
#define PEEK GET
#define INSIDE(type, memory, place) \
  const int64_t at = (place); \
  if ((uint64_t)at > run->system->memories[memory].size - sizeof(type)) FAIL(COMMAND_STRAYS, memory);
#define GET(into, type, memory, place) { \
    INSIDE(type, memory, place) \
    into = (type)job_reads(run, memory, at, sizeof(type)); \
  }
#define PUT(value, type, memory, place) { \
    INSIDE(type, memory, place) \
    job_writes(run, memory, at, sizeof(type), (type)(value), job_is_computed[run->system->fault_job]); \
  }
