/* Start-up for a bare Cortex-M core. */
int main(void);

/* The program has no initialised variables, and none that must start at zero. */
__attribute__((naked)) void _start(void) {
  __asm__(
#ifdef __ARM_FP
      "movw r0, #0xed88\n" /* CPACR: switch the floating-point unit on */
      "movt r0, #0xe000\n"
      "mov r1, #0xf00000\n"
      "str r1, [r0]\n"
      "dsb\n"
      "isb\n"
#endif
      "movw r0, #:lower16:board_stack_top\n"
      "movt r0, #:upper16:board_stack_top\n"
      "mov sp, r0\n"
      "bl main\n"
      "1: b 1b");
}

/* The head of the vector table, which the core reads at reset. */
__asm__(".pushsection .text.start, \"ax\"\n.balign 4\n.word board_stack_top, _start\n.popsection");
