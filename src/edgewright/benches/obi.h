// The bus around RTL with OBI ports: one takes its registers, and through any number it reaches memory.
// Each of those is 32 bits of the vectors mem_*. A memory grants as many words as it has width for, one to a bank,
// to the ports in turn, and answers after its latency. With `stalls` it also refuses and delays at random.
#include <algorithm>
#include <cstring>
#include <deque>

enum { PORTS = (sizeof top.mem_addr_o + 3) / 4, MEMORIES = sizeof bench_memories / sizeof *bench_memories };

struct Request {
  uint32_t writes, address, enables, word;
  bool operator!=(const Request &other) const { return memcmp(this, &other, sizeof other); }
};

struct Answer {
  uint64_t cycle;
  uint32_t word;
};

static struct {
  std::deque<Answer> answers;
  Request refused;
  bool was_refused;
} ports[PORTS];

static uint32_t spare_bytes[MEMORIES], taken_banks[MEMORIES], first_port, unanswered;

template <class Vector> static uint32_t part_of(const Vector &vector, int port, int bits) {
  uint32_t word = 0;
  const size_t byte = port * bits / 8;
  memcpy(&word, (const char *)&vector + byte, std::min<size_t>(4, sizeof vector - byte));
  return bits == 32 ? word : word >> port * bits % 8 & ((1u << bits) - 1);
}

template <class Vector> static void set_bit(Vector &vector, int port) { ((char *)&vector)[port / 8] |= 1 << port % 8; }

static bool grant(int port, const Request &request) {
  const BenchMemory *const memory = bench_memory_at(request.address + __builtin_ctz(request.enables | 8));
  if (memory && memory->width) {
    uint32_t &spare = spare_bytes[memory - bench_memories], &taken = taken_banks[memory - bench_memories];
    const uint32_t bank = memory->banks ? 1u << request.address / 4 % memory->banks : 0;
    if (spare < 4 || taken & bank) return false;
    spare -= 4, taken |= bank;
  }
  uint32_t word = 0;
  for (uint32_t byte = 0; memory && byte < 4; byte++) {
    if (!(request.enables >> byte & 1)) continue;
    if (request.writes) memory_store(request.address + byte, request.word >> 8 * byte);
    else if (request.address + byte - memory->address < memory->size) word |= (uint32_t)memory_load(request.address + byte) << 8 * byte;
  }
  const uint32_t delay = stalls && !dice(4) ? dice(4) : 0;
  ports[port].answers.push_back({now + 1 + (memory ? memory->latency : 0) + delay, word});
  return unanswered++, true;
}

static void grant_requests() {
  for (int n = 0; n < MEMORIES; n++) spare_bytes[n] = std::min(spare_bytes[n], 3u) + bench_memories[n].width;
  memset(taken_banks, 0, sizeof taken_banks);
  int first_refused = -1;
  for (int turn = 0; turn < PORTS; turn++) {
    const int port = (first_port + turn) % PORTS;
    const bool asks = top.rst_ni && part_of(top.mem_req_o, port, 1);
    auto &own = ports[port];
    if (!asks && !own.was_refused) continue;
    const uint32_t writes = part_of(top.mem_we_o, port, 1), enables = part_of(top.mem_be_o, port, 4);
    const Request request = {writes, part_of(top.mem_addr_o, port, 32) & ~3u, enables, writes ? part_of(top.mem_wdata_o, port, 32) : 0};
    if (own.was_refused && top.rst_ni && (!asks || request != own.refused)) bench_broke_handshake = 1;
    const bool granted = asks && !(stalls && !dice(4)) && grant(port, request);
    own.refused = request, own.was_refused = asks && !granted;
    if (granted) set_bit(top.mem_gnt_i, port);
    else if (asks && first_refused < 0) first_refused = port;
  }
  if (first_refused >= 0) first_port = first_refused;
}

static void answer_requests() {
  memset(&top.mem_rvalid_i, 0, sizeof top.mem_rvalid_i);
  for (int port = 0; unanswered && port < PORTS; port++) {
    auto &answers = ports[port].answers;
    if (answers.empty() || answers.front().cycle > now) continue;
    set_bit(top.mem_rvalid_i, port);
    memcpy((char *)&top.mem_rdata_i + 4 * port, &answers.front().word, std::min<size_t>(4, sizeof top.mem_rdata_i));
    answers.pop_front(), unanswered--;
  }
}

// One cycle. Gives whether the register port took its request in it.
static bool tick() {
  memset(&top.mem_gnt_i, 0, sizeof top.mem_gnt_i);
  if (REQUESTS_FOLLOW_INPUTS) top.eval();
  grant_requests();
  top.eval();
  const bool taken = top.reg_req_i && top.reg_gnt_o;
  top.clk_i = 1, top.eval(), top.clk_i = 0, now++;
  answer_requests();
  return taken;
}

// Gives whether it was answered within so many cycles.
static bool access_register(uint32_t address, uint32_t *value, bool writes, uint64_t most_cycles) {
  const uint64_t deadline = now + most_cycles;
  top.reg_req_i = 1, top.reg_addr_i = address, top.reg_we_i = writes, top.reg_wdata_i = *value;
  while (!tick() && now < deadline) {}
  top.reg_req_i = 0;
  if (REQUESTS_FOLLOW_INPUTS) top.eval();
  while (!top.reg_rvalid_o && now < deadline) tick();
  if (!writes) *value = top.reg_rdata_o;
  return now < deadline;
}

static void empty_bus() {
  for (auto &port : ports) port.answers.clear(), port.was_refused = false;
  top.reg_req_i = unanswered = 0;
}
