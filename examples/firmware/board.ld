/* Both boards have zeroed RAM at BASE, into which QEMU loads the program. */
ENTRY(start)
PHDRS { code PT_LOAD; data PT_LOAD; }
SECTIONS {
  . = BASE;
  .text : { KEEP(*(.start)) *(.text* .rodata* .srodata*) } :code
  .data ALIGN(4096) : { *(.data* .sdata*) } :data
  .bss : { *(.bss* .sbss*) }
  stack_top = ALIGN(16) + 16K;
  /DISCARD/ : { *(.ARM.exidx*) }
}
