// Four functions with equal work, of which the first does PERCENT more.
// Usage: planted STEPS PERCENT
#include <stdlib.h>

// A chain of dependent multiplications, whose speed does not depend on where the code lies.
#define WORK(name, factor)                                              \
    __attribute__((noinline)) unsigned long name(long steps) {          \
        unsigned long state = steps;                                    \
        while (steps--) state = state * factor + (state >> 29);         \
        return state;                                                   \
    }

WORK(planted, 6364136223846793005ul)
WORK(second, 2862933555777941757ul)
WORK(third, 3202034522624059733ul)
WORK(fourth, 3935559000370003845ul)

int main(int count, char **arguments) {
    if (count != 3) return 2;
    long steps = atol(arguments[1]), more = steps * atol(arguments[2]) / 100;
    volatile unsigned long sink = planted(steps + more) + second(steps) + third(steps) + fourth(steps);
    (void)sink;
    return 0;
}
