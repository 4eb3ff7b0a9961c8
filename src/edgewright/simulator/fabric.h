/* A reconfigurable array, run cycle by cycle from its configuration words. docs/fabrics.md gives their layout. */

enum { POINTERS = 8, LOOPS = 6, MOST_STREAMS = 64, MOST_CELLS = 64, MOST_CONTEXTS = 64 };
enum { IDLE, MOVE, LOAD_I8, LOAD_U8, LOAD_I16, LOAD_U16, LOAD_32, STORE_8, STORE_16, STORE_32, DESCRIBED = 16 };
enum { CONSTANT, OWN_OUTPUT, FIRST_LINK, FIRST_REGISTER = 16, NOTHING = 31 };

typedef struct {
  uint32_t memory, cells, columns, registers, contexts, links, operations;
  const int8_t *sources; /* for each cell and link: the cell that it leads to, or -1 */
  const uint32_t *femtojoules; /* of each operation */
  int32_t (*operate)(uint32_t operation, int32_t a, int32_t b, int32_t c);
} Fabric;

typedef struct {
  int64_t at;
  int32_t strides[LOOPS];
  uint32_t counters[LOOPS];
} Stream;

typedef struct {
  const int32_t *operands[3];
  int32_t *output, *held, constant, result;
  uint32_t operation, stage, restarts, phase;
} Context;

static inline void advance(Stream *stream, const uint32_t *counts) {
  for (int loop = LOOPS - 1; loop >= 0; loop--) {
    stream->at += stream->strides[loop];
    if (++stream->counters[loop] < counts[loop]) return;
    stream->at -= (int64_t)stream->strides[loop] * counts[loop], stream->counters[loop] = 0;
  }
}

/* `given` has the fields: the program, its iterations, period, words, length and interval, and then the pointers. */
static inline __attribute__((always_inline)) Stop run_fabric(Run *run, const Fabric *fabric, const int64_t *given) {
  const uint32_t memory = fabric->memory, iterations = given[1], period = given[2], length = given[4], interval = given[5];
  const int64_t base = run->system->memories[memory].base, program = given[0] - base;
  const int64_t described = LOOPS + 2 * interval * fabric->cells, stream_count = (given[3] - described) / (2 + LOOPS);
  if (!interval || interval > fabric->contexts || !period || stream_count < 0 || stream_count > MOST_STREAMS) return BAD_CONFIGURATION;
  Context *const steps = (Context *)run->system->tables;
  Stream streams[MOST_STREAMS] = {0};
  uint32_t counts[LOOPS], first[MOST_CONTEXTS + 1], used = 0;
  int32_t outputs[MOST_CELLS] = {0}, registers[MOST_CELLS][16] = {0}, sink, nothing = 0;
  for (int loop = 0; loop < LOOPS; loop++) GET(counts[loop], uint32_t, memory, program + 4 * loop)
  for (int n = 0; n < stream_count; n++) {
    int32_t words[2 + LOOPS];
    for (int word = 0; word < 2 + LOOPS; word++) GET(words[word], int32_t, memory, program + 4 * (described + n * (2 + LOOPS) + word))
    if ((uint32_t)words[0] >= POINTERS) return BAD_CONFIGURATION;
    streams[n].at = given[6 + words[0]] - base + words[1];
    __builtin_memcpy(streams[n].strides, words + 2, sizeof streams[n].strides);
  }
  for (uint32_t context = 0; context < interval; context++) {
    uint32_t ports = 0;
    first[context] = used;
    for (uint32_t cell = 0; cell < fabric->cells; cell++) {
      Context *const step = &steps[used];
      uint32_t word;
      GET(word, uint32_t, memory, program + 4 * (LOOPS + 2 * (context * fabric->cells + cell)))
      GET(step->constant, int32_t, memory, program + 4 * (LOOPS + 2 * (context * fabric->cells + cell) + 1))
      const uint32_t operation = step->operation = word & 63, held = word >> 21 & 15, port = 1u << cell % fabric->columns;
      if (operation == IDLE) continue;
      if (held > fabric->registers || (operation > STORE_32 && operation - DESCRIBED >= fabric->operations)) return BAD_CONFIGURATION;
      if (operation > MOVE && operation < DESCRIBED) {
        if (ports & port || (uint32_t)step->constant >= stream_count) return BAD_CONFIGURATION;
        ports |= port;
      }
      for (int n = 0; n < 3; n++) {
        const uint32_t source = word >> (6 + 5 * n) & 31, link = source - FIRST_LINK, number = source - FIRST_REGISTER;
        const int other = link < fabric->links ? fabric->sources[cell * fabric->links + link] : -1;
        step->operands[n] = source == CONSTANT ? &step->constant : source == OWN_OUTPUT ? &outputs[cell] : source == NOTHING ? &nothing
            : other >= 0 ? &outputs[other] : number < fabric->registers ? &registers[cell][number] : 0;
        if (!step->operands[n]) return BAD_CONFIGURATION;
      }
      step->held = held ? &registers[cell][held - 1] : &sink, step->output = word >> 25 & 1 ? &outputs[cell] : &sink;
      step->stage = word >> 26 & 31, step->restarts = word >> 31, step->phase = 0, used++;
    }
  }
  first[interval] = used;
  int64_t femtojoules = 0, bytes = 4 * given[3];
  const uint64_t cycles = (uint64_t)(iterations - 1) * interval + length;
  uint32_t turn = 0, context = 0;
  for (uint64_t cycle = 0; iterations && cycle < cycles; cycle++, context = context + 1 < interval ? context + 1 : (turn++, 0)) {
    Context *const begin = steps + first[context], *const end = steps + first[context + 1];
    for (Context *step = begin; step < end; step++) {
      if (turn - step->stage >= iterations) continue;
      if (step->restarts && !step->phase) *step->held = step->constant;
      const int32_t a = *step->operands[0];
      const int is_last = ++step->phase == period;
      Stream *const stream = &streams[step->constant & (MOST_STREAMS - 1)];
      if (is_last) step->phase = 0;
      femtojoules += fabric->femtojoules[step->operation];
#define LOADS(type) GET(step->result, type, memory, stream->at + a) bytes += sizeof(type); break;
#define STORES(type) if (is_last) { PUT(a, type, memory, stream->at) bytes += sizeof(type); } break;
      switch (step->operation) {
        case MOVE: step->result = a; continue;
        case LOAD_I8: LOADS(int8_t)
        case LOAD_U8: LOADS(uint8_t)
        case LOAD_I16: LOADS(int16_t)
        case LOAD_U16: LOADS(uint16_t)
        case LOAD_32: LOADS(int32_t)
        case STORE_8: STORES(int8_t)
        case STORE_16: STORES(int16_t)
        case STORE_32: STORES(int32_t)
        default: step->result = fabric->operate(step->operation - DESCRIBED, a, *step->operands[1], *step->operands[2]); continue;
      }
      advance(stream, counts);
    }
    /* A result is seen from the next cycle on. */
    for (Context *step = begin; step < end; step++)
      if (turn - step->stage < iterations) *step->output = *step->held = step->result;
  }
  run->bytes[memory] = bytes, run->femtojoules = femtojoules + bytes * run->system->memories[memory].femtojoules;
  return HALTED;
}
