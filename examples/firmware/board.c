/* All that a board must give the libraries is a stack, memcpy and memset. Text goes out by semihosting. */
#include <stddef.h>
#include <stdint.h>

enum { WRITE_TEXT = 0x04, EXIT = 0x18, FINISHED = 0x20026, FAILED = 0x20023 };

int main(void);
void start(void);

#ifdef __riscv
static void ask_host(uintptr_t request, uintptr_t argument) {
  register uintptr_t a0 __asm__("a0") = request, a1 __asm__("a1") = argument;
  __asm__ volatile(".balign 16; .option push; .option norvc; slli x0, x0, 31; ebreak; srai x0, x0, 7; .option pop"
                   : "+r"(a0) : "r"(a1) : "memory");
}
__asm__(".pushsection .start, \"ax\"; la sp, stack_top; j start; .popsection");
#else
static void ask_host(uintptr_t request, uintptr_t argument) {
  register uintptr_t r0 __asm__("r0") = request, r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}
__asm__(".pushsection .start, \"a\"; .word stack_top, start; .popsection");
#endif

void start(void) { ask_host(EXIT, main() ? FAILED : FINISHED); }

void print(const char *text) { ask_host(WRITE_TEXT, (uintptr_t)text); }

void *memcpy(void *to, const void *from, size_t count) {
  while (count--) ((volatile char *)to)[count] = ((const char *)from)[count];
  return to;
}

void *memset(void *to, int value, size_t count) {
  while (count--) ((volatile char *)to)[count] = (char)value;
  return to;
}
