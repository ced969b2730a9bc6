// Loops of known kinds. In two_lines(), the first loop takes three times as long as the second.
#include <time.h>

#include "loops.h"

enum { SIZE = 1024 };
static float xs[SIZE], ys[SIZE];
static volatile unsigned long sink;

__attribute__((noipa)) unsigned long two_lines(unsigned long x, long steps) {
    for (long i = 0; i < 3 * steps; i++) x = x * x + 1; // three quarters
    for (long i = 0; i < steps; i++) x = x * x + 3;     // one quarter
    return x;
}

__attribute__((noipa)) unsigned long with_header(unsigned long x) {
    return scramble(x) + 1; // the call
}

__attribute__((noipa)) void vectorised(float a) {
    for (int i = 0; i < SIZE; i++) ys[i] = ys[i] * a + xs[i];
}

__attribute__((noipa)) double carried(double x) {
    for (int i = 0; i < SIZE; i++) x = x * 0.5 + 1;
    return x;
}

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 2) {
        sink = two_lines(sink, 300000);
        for (int i = 0; i < 100; i++) sink = with_header(sink) + (unsigned long)carried(i);
        for (int i = 0; i < 1000; i++) vectorised(0.5f);
    }
    return 0;
}
