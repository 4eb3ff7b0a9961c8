/* Routines that handle secrets, well and badly. A secret is named key; buffers have the sizes that they declare. */
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint32_t u32;

/* Comparisons */
int compare_early(const u8 key[16], const u8 guess[16]) {
  for (int i = 0; i < 16; i++)
    if (key[i] != guess[i]) return 0;
  return 1;
}

int compare_all(const u8 key[16], const u8 guess[16]) {
  u32 differs = 0;
  for (int i = 0; i < 16; i++) differs |= key[i] ^ guess[i];
  return (differs - 1) >> 31;
}

int compare_library(const u8 key[16], const u8 guess[16]) { return memcmp(key, guess, 16) == 0; }

int compare_length(const u8 key[16], const u8 guess[16], u8 n) {
  u32 differs = 0;
  for (int i = 0; i < (n & 15); i++) differs |= key[i] ^ guess[i];
  return differs == 0;
}

int compare_counting(const u8 key[16], const u8 guess[16]) {
  int wrong = 0;
  for (int i = 0; i < 16; i++)
    if (key[i] != guess[i]) wrong += 3;
  return wrong;
}

int compare_order(const u8 key[16], const u8 guess[16]) {
  for (int i = 0; i < 16; i++) {
    if (key[i] < guess[i]) return -1;
    if (key[i] > guess[i]) return 1;
  }
  return 0;
}

int compare_wide(uint64_t key, uint64_t guess) { return key < guess; }

/* Selects */
u32 select_ternary(u32 key, u32 a, u32 b) { return key & 1 ? a * 3 : b + 7; }

u32 select_mask(u32 key, u32 a, u32 b) {
  const u32 mask = -(key & 1);
  return (a & mask) | (b & ~mask);
}

u32 select_product(u32 key, u32 a, u32 b) { return (key != 0) * a + (key == 0) * b; }

u32 select_hidden(u32 key, u32 a, u32 b) {
  u32 mask = -(key & 1);
  __asm__("" : "+r"(mask));
  return b ^ ((a ^ b) & mask);
}

u32 select_pointer(u32 key, const u32 a[1], const u32 b[1]) { return *(key & 1 ? a : b); }

u32 select_cases(u8 key, u32 a) {
  switch (key & 7) {
    case 0: return a + 1;
    case 1: return a * 5;
    case 2: return a >> 3;
    case 5: return ~a;
    case 6: return a * a;
    default: return 9;
  }
}

u32 select_cancelled(u32 key, const u8 table[16], u32 at) {
  volatile u32 blind = key;
  return table[((at + blind) - key) & 15];
}

/* Sorts */
void sort_insertion(u32 key[4]) {
  for (int i = 1; i < 4; i++)
    for (int j = i; j > 0 && key[j] < key[j - 1]; j--) {
      const u32 held = key[j];
      key[j] = key[j - 1], key[j - 1] = held;
    }
}

void sort_bubble(u32 key[4]) {
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3 - i; j++)
      if (key[j] > key[j + 1]) {
        const u32 held = key[j];
        key[j] = key[j + 1], key[j + 1] = held;
      }
}

static void order(u32 *a, u32 *b) {
  u32 mask = -(u32)(*b < *a);
  __asm__("" : "+r"(mask));
  const u32 change = (*a ^ *b) & mask;
  *a ^= change, *b ^= change;
}

void sort_network(u32 key[4]) {
  order(key, key + 1), order(key + 2, key + 3), order(key, key + 2), order(key + 1, key + 3), order(key + 1, key + 2);
}

/* Arithmetic */
u32 power_branching(u8 key, u32 base) {
  u32 result = 1;
  for (int bit = 7; bit >= 0; bit--) {
    result *= result;
    if (key >> bit & 1) result = result * base + 1;
  }
  return result;
}

u32 divide_by_secret(u32 key, u32 a) { return a / (key | 1); }

u32 divide_a_secret(u32 key, u32 a) { return key / (a | 1); }

u32 parity_if_asked(const u8 key[16], const u8 asked[16]) {
  u32 parity = 0;
  for (int i = 0; i < 16; i++)
    if (asked[i] > 100) parity = parity * 3 ^ key[i];
  return parity;
}

/* Ciphers */
static const u8 BOX[16] = {7, 12, 1, 10, 15, 2, 4, 9, 0, 5, 11, 14, 8, 13, 3, 6};

void cipher_table(const u8 key[16], u8 block[16]) {
  for (int round = 0; round < 2; round++)
    for (int i = 0; i < 16; i++) {
      const u8 mixed = block[i] ^ key[(i + round) & 15];
      block[i] = BOX[mixed >> 4] | BOX[mixed & 15] << 4;
    }
}

void cipher_public_table(const u8 key[16], u8 block[16]) {
  for (int i = 0; i < 16; i++) block[i] = key[BOX[block[i] & 15]] ^ block[i];
}

void cipher_swapping(const u8 key[16], u8 block[16]) {
  u8 state[16], j = 0;
  for (int i = 0; i < 16; i++) state[i] = i;
  for (int i = 0; i < 16; i++) {
    j = (j + state[i] + key[i]) & 15;
    const u8 held = state[i];
    state[i] = state[j], state[j] = held;
  }
  for (int i = 0; i < 16; i++) block[i] ^= state[i];
}

static u32 turned(u32 word, int bits) { return word << bits | word >> (32 - bits); }

void cipher_bitsliced(const u32 key[4], u32 block[4]) {
  for (int round = 0; round < 4; round++) {
    const u32 a = block[0] ^ key[0], b = block[1] ^ key[1], c = block[2] ^ key[2], d = block[3] ^ key[3];
    block[0] = turned(b ^ (~c & d), 1), block[1] = turned(c ^ (d | a), 8);
    block[2] = turned(d ^ (a & b), 13), block[3] = a ^ (~b & c);
  }
}

void cipher_feistel(const u32 key[4], u32 block[2]) {
  for (u32 round = 0, sum = 0; round < 32; round++) {
    block[0] += ((block[1] << 4 ^ block[1] >> 5) + block[1]) ^ (sum + key[sum & 3]);
    sum += 0x9E3779B9;
    block[1] += ((block[0] << 4 ^ block[0] >> 5) + block[0]) ^ (sum + key[sum >> 11 & 3]);
  }
}

static void quarter(u32 *x, int a, int b, int c, int d) {
  x[a] += x[b], x[d] = turned(x[d] ^ x[a], 16), x[c] += x[d], x[b] = turned(x[b] ^ x[c], 12);
  x[a] += x[b], x[d] = turned(x[d] ^ x[a], 8), x[c] += x[d], x[b] = turned(x[b] ^ x[c], 7);
}

void chacha20(const u32 key[8], const u32 nonce[4], u32 block[16]) {
  u32 start[16] = {0x61707865, 0x3320646E, 0x79622D32, 0x6B206574}, x[16];
  memcpy(start + 4, key, 32), memcpy(start + 12, nonce, 16), memcpy(x, start, 64);
  for (int round = 0; round < 10; round++) {
    for (int i = 0; i < 4; i++) quarter(x, i, 4 + i, 8 + i, 12 + i);
    for (int i = 0; i < 4; i++) quarter(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
  }
  for (int i = 0; i < 16; i++) block[i] = x[i] + start[i];
}

int chacha20_early(const u32 key[8], const u32 nonce[4], const u8 tag[4]) {
  u32 block[16];
  chacha20(key, nonce, block);
  for (int i = 0; i < 4; i++)
    if (tag[i] != (u8)block[i]) return 0;
  return 1;
}

/* Bounds checks, which only a misprediction gets past */
u8 entries[16], probe[256 * 16];

u8 bypass_plain(u32 at) { return at < 16 ? probe[entries[at] * 16] : 0; }

void bypass_branch(u32 at, u8 flag[1]) {
  if (at < 16 && entries[at] == 42) *(volatile u8 *)flag = 1;
}

u8 bypass_fenced(u32 at) {
  if (at >= 16) return 0;
  __asm__ volatile("fence" ::: "memory");
  return probe[entries[at] * 16];
}

u8 bypass_masked(u32 at) {
  if (at >= 16) return 0;
  __asm__("" : "+r"(at));
  return probe[entries[at & 15] * 16];
}

u32 bypass_unused(u32 at) { return at < 16 ? entries[at] + 1 : 0; }

u32 bypass_pair(u32 at, int other) {
  if (at >= 16 || other < 0 || other >= 16) return 0;
  const u8 first = probe[entries[at] * 16];
  return first + probe[entries[other] * 16];
}

u32 bypass_loop(const u8 list[16], u8 n) {
  u32 sum = 0;
  for (int i = 0; i < 16; i++) {
    if (i == n) break;
    sum += probe[list[i] * 16];
  }
  return sum;
}
