// A 32-bit x86 program that needs no C library.
void _start(void) {
    for (volatile long step = 0; step < 100000000; step++);
    __asm__("int $0x80" : : "a"(1), "b"(0));
}
