/* Start-up for a bare RISC-V core. */
int main(void);

/* The program has no initialised variables, and none that must start at zero. */
__attribute__((naked, section(".text.start"))) void _start(void) {
  __asm__(
#ifdef __riscv_flen
      "li t0, 0x2000\n"
      ".insn i 0x73, 2, x0, t0, 0x300\n" /* csrs mstatus: switch the floating-point unit on */
#endif
#ifdef __riscv_vector
      "li t0, 0x200\n"
      ".insn i 0x73, 2, x0, t0, 0x300\n" /* csrs mstatus: switch the vector unit on */
#endif
#ifdef BOARD_WORKERS
      ".insn i 0x73, 2, a0, x0, -0xec\n" /* csrr mhartid */
      "beqz a0, 3f\n"
      "la sp, board_stacks\n"
      "lui t0, %hi(board_stack_bytes)\n"
      "addi t0, t0, %lo(board_stack_bytes)\n"
      "mv t1, a0\n"
      "2: add sp, sp, t0\n"
      "addi t1, t1, -1\n"
      "bnez t1, 2b\n"
      "tail board_work\n"
      "3:\n"
#endif
      "la sp, board_stack_top\n"
      "call main\n"
      "1: j 1b");
}
