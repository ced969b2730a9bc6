// A 32-bit x86 program that needs no C library.
volatile int sink;

__attribute__((noipa)) void spin(void) {
    for (int step = 0; step < 300000000; step++) sink++;
}

__attribute__((noipa)) void middle(void) {
    spin();
    sink++;
}

__attribute__((noipa)) void leave(void) { __asm__("int $0x80" : : "a"(1), "b"(0)); }

__asm__(".globl _start; _start: .cfi_startproc; .cfi_undefined eip; call middle; call leave; .cfi_endproc");
