// Spends three quarters of its time under heavy() and one quarter under light().
// The argument is the CPU time to use, in milliseconds.
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void count(long steps) {
    for (long step = 0; step < steps; step++) sink += step;
}

__attribute__((noipa)) void spin(long steps) { count(steps); }

__attribute__((noipa)) void heavy(long steps) {
    spin(3 * steps);
    sink++;
}

__attribute__((noipa)) void light(long steps) {
    spin(steps);
    sink++;
}

int main(int argc, char **argv) {
    long milliseconds = argc > 1 ? atol(argv[1]) : 300;
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) {
        heavy(2000000);
        light(2000000);
    }
    return 0;
}
