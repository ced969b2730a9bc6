// The kinds of frame that break unwinders.
#include <alloca.h>
#include <string.h>
#include <time.h>

#define FUNCTION __attribute__((noipa))

volatile long sink = 3;

FUNCTION long leaf(long n) { return n * sink; }

FUNCTION long saves_registers(long n) {
    long a = leaf(n), b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d), f = leaf(e);
    return a + b + c + d + e + f + leaf(f);
}

FUNCTION long fill(char *bytes) { return bytes[0] = saves_registers(1); }

FUNCTION long realigned(long n, long b, long c, long d, long e, long f, long on_stack) {
    _Alignas(128) char aligned[128];
    return fill(aligned) + fill(alloca(n)) + on_stack;
}

FUNCTION long variable(long n) { return fill(alloca(n)) + realigned(n, 0, 0, 0, 0, 0, 1); }

FUNCTION long recursive(long n) { return n ? sink = recursive(n - 1) : variable(40); }

FUNCTION long library(const char *text) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return strcmp(text, "abd") + now.tv_sec;
}

FUNCTION long table(long n) {
    switch (n) {
    case 0: return leaf(1) + n;
    case 1: return leaf(5) * 3;
    case 2: return leaf(7) - 9;
    case 3: return leaf(2) ^ 4;
    case 4: return leaf(8) | 6;
    }
    return 0;
}

void traced(void) { sink = table(2) + recursive(3) + library("abc") + library("abc"); }
