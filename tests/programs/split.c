// Spends three quarters of its time under heavy() and one quarter under light().
// The argument is the CPU time to use, in milliseconds.
#include <stdlib.h>
#include <time.h>

static volatile unsigned long total;

// In a register, since the speed of a loop through memory changes with each interruption.
static inline __attribute__((always_inline)) void count(long steps) {
    unsigned long sink = total;
    for (long step = 0; step < steps; step++) sink += step + sink * sink;
    total = sink;
}

__attribute__((noipa)) void spin(long steps) { count(steps); }

__attribute__((noipa)) void heavy(long steps) {
    spin(3 * steps);
    total++;
}

__attribute__((noipa)) void light(long steps) {
    spin(steps);
    total++;
}

int main(int argc, char **argv) {
    long milliseconds = argc > 1 ? atol(argv[1]) : 300;
    // The rounds differ in length, so that they keep step with no rate.
    for (long round = 0; clock() < milliseconds * (CLOCKS_PER_SEC / 1000); round++) {
        long steps = 500000 + round * 618034 % 1000003;
        heavy(steps);
        light(steps);
    }
    return 0;
}
