// Spins in `hot`, which has an inlined call, a variable, and calls into the C library.
#include <stdio.h>
#include <time.h>

volatile unsigned long sink;

static inline __attribute__((always_inline)) void step(long value) { sink += value * FACTOR; }

__attribute__((noipa)) void cold(void) { puts("done"); }

__attribute__((noipa)) void hot(void) {
    while (clock() < CLOCKS_PER_SEC / 20)
        for (long index = 0; index < 1000000; index++) step(index);
    cold();
    sink = 0;
}

int main(void) { hot(); }
