// A toy simulation with several phases, for pictures of the browser. It runs for a second.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define STEP __attribute__((noipa))
enum { COUNT = 1024, NEAR = 96 };
static double x[COUNT], speed[COUNT], force[COUNT];
static char text[COUNT * 32];

STEP double pull(int i) {
    double sum = 0;
    for (int j = 0; j < NEAR; j++) {
        double gap = x[j] - x[i];
        sum += gap / (gap * gap + 0.01);
    }
    return sum;
}

STEP void add_field(void) {
    for (int i = 0; i < COUNT; i++) force[i] += sin(x[i]) * exp(-x[i] * x[i]) + cos(speed[i]);
}

STEP void find_forces(void) {
    for (int i = 0; i < COUNT; i++) force[i] = pull(i);
    add_field();
    force[0] = 0;
}

static int by_place(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

STEP double sort_cells(void) {
    qsort(x, COUNT, sizeof *x, by_place);
    return x[0];
}

STEP void advance(void) {
    find_forces();
    for (int i = 0; i < COUNT; i++) x[i] = fmod(x[i] + (speed[i] += force[i] * 1e-3), 3);
}

STEP double energy(void) {
    double sum = 0;
    for (int i = 0; i < COUNT; i += 3) sum += speed[i] * speed[i] - pull(i);
    return sum;
}

STEP void write_frame(void) {
    char *end = text;
    for (int i = 0; i < COUNT; i += 6) end += snprintf(end, 32, "%.6f\n", x[i]);
    snprintf(end, 32, "%g\n", energy());
    end[31] = 0;
}

int main(void) {
    for (int i = 0; i < COUNT; i++) x[i] = drand48();
    while (clock() < CLOCKS_PER_SEC) {
        advance();
        sort_cells();
        write_frame();
    }
    return 0;
}
