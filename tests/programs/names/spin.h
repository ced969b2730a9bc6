// A loop that keeps the CPU busy in the function that it is inlined into.
#include <time.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void count(void) {
    for (long step = 0; step < 1000000; step++) sink += step;
}

#define SPIN(milliseconds) \
    for (clock_t end = clock() + (milliseconds) * (CLOCKS_PER_SEC / 1000); clock() < end;) count()
