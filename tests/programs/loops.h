static inline __attribute__((always_inline)) unsigned long scramble(unsigned long x) {
    for (int i = 0; i < 1000; i++) x = x * x + 1; // the header's line
    return x;
}
