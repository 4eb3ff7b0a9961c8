/* Between a designer's model of a unit and the bench that plays a trace to it. Python reads this file too. */

/* The model defines these. An offset is a register's, from the unit's base. */
void unit_reset(void);
void unit_write(uint32_t offset, uint32_t value);
uint32_t unit_read(uint32_t offset);

/* And it may call these, with addresses on the chip's bus. */
uint8_t memory_load(uint32_t address);
void memory_store(uint32_t address, uint8_t value);

/* The rest is the bench's own. */
typedef struct {
  uint8_t *bytes;
  uint32_t address, size, first, end; /* what the model stored lies from `first` to `end` */
  uint32_t width, latency, banks; /* as RTL meets them; no width, or no banks, is no limit */
} BenchMemory;

extern BenchMemory bench_memories[12];
extern uint64_t bench_strayed; /* the first address outside them, plus one */
extern int bench_broke_handshake; /* by taking back or changing a request that was not granted yet */
int bench_poll(uint32_t offset, uint32_t mask, uint32_t until, uint64_t most_reads);
