// The 75/25 split of split.c, below a frame whose size depends on the length of SVE vectors.
#include <arm_sve.h>

static volatile unsigned long sink;

__attribute__((noipa)) void spin(long steps) {
    for (long step = 0; step < steps; step++) sink += step;
}

// The caller's vector must outlive the call, so it is spilled to the stack.
__attribute__((noipa)) long spill(long steps, svint64_t vector) {
    spin(steps);
    return svaddv(svptrue_b64(), vector);
}

__attribute__((noipa)) void heavy(long steps) { sink += spill(3 * steps, svindex_s64(0, 1)); }

__attribute__((noipa)) void light(long steps) { sink += spill(steps, svindex_s64(0, 1)); }

int main(void) {
    for (int round = 0; round < 10; round++) {
        heavy(2000000);
        light(2000000);
    }
    return 0;
}
