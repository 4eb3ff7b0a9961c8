/* The memories that a designer's model works on. It also compiles as C++. */

BenchMemory bench_memories[12];
uint64_t bench_strayed;
int bench_broke_handshake;

static BenchMemory *bench_memory_at(uint32_t address) {
  for (BenchMemory *memory = bench_memories; memory < bench_memories + 12; memory++)
    if (address - memory->address < memory->size) return memory;
  if (!bench_strayed) bench_strayed = (uint64_t)address + 1;
  return 0;
}

uint8_t memory_load(uint32_t address) {
  const BenchMemory *const memory = bench_memory_at(address);
  return memory ? memory->bytes[address - memory->address] : 0;
}

void memory_store(uint32_t address, uint8_t value) {
  BenchMemory *const memory = bench_memory_at(address);
  if (!memory) return;
  const uint32_t at = address - memory->address;
  memory->bytes[at] = value;
  if (at < memory->first) memory->first = at;
  if (at >= memory->end) memory->end = at + 1;
}

#ifndef ON_BUS /* generated RTL is polled by the program itself */
int bench_poll(uint32_t offset, uint32_t mask, uint32_t until, uint64_t most_reads) {
  while (most_reads--)
    if ((unit_read(offset) & mask) == until) return 1;
  return 0;
}
#endif
