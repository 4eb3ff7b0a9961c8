/* Whether a vector instruction is legal under the current vtype, where its operands lie, and what it costs. */
#include "vector_kernel.h"
#include "vector_names.h"

enum { SATURATES = 1, ACCUMULATES = 2, CARRIES = 4, APART = 8, STORES = 16, ACCESSES = 32 };
enum { VLENB = VLEN / 8, ELEN = 32, LEGAL_TYPE = 0x100, VL_SHIFT = 9 };

typedef KERNEL(Kernel);
typedef struct VectorRow {
  Kernel *kernels[3]; /* by SEW */
  uint8_t vd, vs2, vs1, pace, flags;
  uint32_t femtojoules; /* of a scalar instruction of its class */
} VectorRow;

static const VectorRow vector_rows[] = {
#include "vector_rows.h"
};

/* What the decoder leaves in `imm`. */
typedef struct {
  uint32_t vd, width, vs1, vs2, unmasked, nf, row;
} Fields;

static inline Fields fields_of(uint32_t imm) {
  return (Fields){imm & 31, imm >> 5 & 7, imm >> 8 & 31, imm >> 13 & 31, imm >> 18 & 1, imm >> 19 & 7, imm >> 22};
}

static inline uint32_t ceiling(uint32_t amount, uint32_t step) { return (amount + step - 1) / step; }
static inline uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }
static inline uint32_t smaller(uint32_t a, uint32_t b) { return a < b ? a : b; }
static inline uint32_t sew_of(uint32_t vtype) { return 8 << (vtype >> 3 & 7); }
static inline uint32_t vlmax_of(uint32_t vtype) { return VLENB << (vtype + 4 & 7) >> 4 >> (vtype >> 3 & 7); }

/* An operand's registers. Elements have one bit in a mask, and none if it is no vector. */
typedef struct {
  uint32_t first, registers, bits, is_fraction, is_illegal;
} Group;

static Group group_of(int shape, uint32_t first, uint32_t vtype, uint32_t encoded_bits, uint32_t whole) {
  uint32_t bits = sew_of(vtype);
  switch (shape) {
    case SAME: break;
    case WIDE: bits *= 2; break;
    case HALF: bits /= 2; break;
    case QUARTER: bits /= 4; break;
    case HALFWORDS: bits = 16; break;
    case ENCODED: bits = encoded_bits; break;
    case MASK: return (Group){first, 1, 1};
    case PACKED: return (Group){first, 1, 8};
    case FIRST: return (Group){first, 1, bits};
    case WIDE_FIRST: return (Group){first, 1, 2 * bits, .is_illegal = 2 * bits > ELEN};
    case WHOLE: return (Group){first, whole, encoded_bits, .is_illegal = whole > 8 || whole & (whole - 1) || first % whole};
    default: return (Group){0};
  }
  const uint32_t total = vlmax_of(vtype) * bits, registers = ceiling(total, VLEN);
  return (Group){first, registers, bits, total < VLEN, bits < 8 || bits > ELEN || registers > 8 || first % registers};
}

static uint32_t members(Group group) { return ((1u << group.registers) - 1) << group.first; }

/* The specification's section 5.2. */
static int may_overlap(Group to, Group from) {
  if (!(members(to) & members(from)) || to.bits == from.bits) return 1;
  if (to.bits < from.bits) return to.first == from.first;
  return !from.is_fraction && from.first + from.registers == to.first + to.registers;
}

static void price(VectorPlan *plan, uint32_t widest) {
  const uint32_t elements = plan->count * plan->fields, pace = plan->fields > 1 ? SERIAL : plan->row->pace;
  uint32_t cycles = elements, scalar_operations = elements;
  if (pace == DIVIDING) cycles *= larger(ceiling(CYCLES_DIVIDE * widest, 32), 1);
  else if (pace != SERIAL) {
    cycles = ceiling(elements * widest, CYCLES_VECTOR_BITS);
    if (pace == TREE)
      for (uint32_t left = smaller(elements, CYCLES_VECTOR_BITS / widest); left > 1; left = ceiling(left, 2)) cycles++;
    scalar_operations = cycles * (CYCLES_VECTOR_BITS / 32);
  }
  const uint64_t energy = (uint64_t)scalar_operations * plan->row->femtojoules;
  plan->cycles = larger(cycles, 1) - 1, plan->femtojoules = energy > UINT32_MAX ? UINT32_MAX : energy;
}

/* Gives 0 if the instruction is reserved or illegal. */
static __attribute__((noinline)) int make_plan(VectorPlan *plan, uint32_t imm, uint32_t setting) {
  const Fields f = fields_of(imm);
  const VectorRow *const row = &vector_rows[f.row];
  if (!setting && row->vd != WHOLE) return 0;
  const int accesses = row->flags & ACCESSES, stores = row->flags & STORES, masked = !f.unmasked;
  const int gives_one = row->vd == FIRST || row->vd == WIDE_FIRST;
  const uint32_t encoded = accesses ? 8 << (f.width & 3) : 8, whole = (accesses ? f.nf : f.vs1) + 1;
  const uint32_t fields = accesses && row->vd != WHOLE ? f.nf + 1 : 1, vl = setting >> VL_SHIFT;
  const Group d = group_of(row->vd, f.vd, setting, encoded, whole);
  const Group a = group_of(row->vs2, f.vs2, setting, encoded, whole), b = group_of(row->vs1, f.vs1, setting, 0, 0);
  if (d.is_illegal || a.is_illegal || b.is_illegal) return 0;
  if (d.registers * fields > 8 || d.first + d.registers * fields > 32) return 0;
  const uint32_t all = members((Group){d.first, d.registers * fields}), sources = members(a) | members(b) | masked;
  if (!stores && !gives_one) {
    if ((row->flags & APART || fields > 1) && all & sources) return 0;
    if ((masked && all & 1 && row->vd != MASK) || !may_overlap(d, a) || !may_overlap(d, b)) return 0;
  }
  const uint32_t sew = sew_of(setting);
  *plan = (VectorPlan){
    .setting = ~setting, .row = row, .kernel = (void (*)(void))row->kernels[setting >> 3 & 3],
    .reads = sources | (row->flags & (STORES | ACCUMULATES) ? all : 0), .writes = stores ? 0 : all,
    .immediate = row->vs1 == SIMM ? (int32_t)(f.vs1 ^ 16) - 16 : row->vs1 == SCALAR ? 0 : (int32_t)f.vs1,
    .d = d.first * VLENB, .a = a.first * VLENB, .b = b.first * VLENB,
    .d_size = d.bits / 8, .a_size = a.bits / 8, .b_size = b.bits / 8,
    .count = row->vd == WHOLE ? whole * VLEN / encoded : row->vd == PACKED ? ceiling(vl, 8) : vl,
    .fields = fields, .field_step = d.registers * VLENB, .masked = masked,
    .direct = !masked && (accesses ? fields == 1 && !IS_SYSTEM : row->vd != MASK && vl % CHUNK(sew / 8) == 0),
  };
  if (row->vs2 == FIRST || (gives_one && row->vs2 == NONE)) plan->count = smaller(vl, 1);
  price(plan, larger(d.bits, larger(a.bits, b.bits)));
  return 1;
}

static inline int bit_of(const uint8_t *mask, uint32_t n) { return mask[n / 8] >> n % 8 & 1; }
static inline void set_bit(uint8_t *mask, uint32_t n, int bit) { mask[n / 8] ^= (bit_of(mask, n) ^ bit) << n % 8; }

static inline uint32_t element_of(const uint8_t *group, uint32_t n, uint32_t size) {
  uint16_t half;
  uint32_t word;
  if (size == 1) return group[n];
  if (size == 2) return __builtin_memcpy(&half, group + 2 * n, 2), half;
  return __builtin_memcpy(&word, group + 4 * n, 4), word;
}

static inline void set_element(uint8_t *group, uint32_t n, uint32_t size, uint32_t value) {
  if (size == 1) group[n] = value;
  else if (size == 2) __builtin_memcpy(group + 2 * n, &value, 2);
  else __builtin_memcpy(group + 4 * n, &value, 4);
}

/* A runner does what a plan says. Elements that are masked off or past vl always keep their values. */
#define RUNNER(name) static Stop run_##name(Machine *m, const Op *op, const VectorPlan *plan)
#define VD (m->vector.registers + plan->d)
#define VS2 (m->vector.registers + plan->a)
#define VS1 (m->vector.registers + plan->b)
#define V0 (m->vector.registers)
#define SCALAR_OPERAND ((uint32_t)(m->x[op->rs1] | plan->immediate))
#define EACH_ACTIVE(i, from) \
  _Pragma("clang loop unroll(disable) vectorize(disable)") \
  for (uint32_t i = (from); i < plan->count; i++) if (!plan->masked || bit_of(V0, i))
