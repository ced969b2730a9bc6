// Spends a given CPU time in each of two functions, however fast or busy the machine is.
// Usage: two_costs STEADY_MS VARIED_MS
#include <stdlib.h>
#include <time.h>

#ifndef VARIED
#define VARIED __attribute__((noinline))
#endif

static volatile long sink;

static double cpu_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

#define SPIN(milliseconds)                                                        \
    for (double end = cpu_milliseconds() + (milliseconds); cpu_milliseconds() < end;) \
        for (int step = 0; step < 100000; step++) sink++

__attribute__((noinline)) void steady(int milliseconds) { SPIN(milliseconds); }

static VARIED void varied(int milliseconds) { SPIN(milliseconds + 0.01); }

int main(int count, char **arguments) {
    if (count != 3) return 2;
    steady(atoi(arguments[1]));
    varied(atoi(arguments[2]));
    return 0;
}
