// interruptions THREADS SECONDS STACK_KILOBYTES
// Each thread reads the clock in a loop, under that much stack, and adds up the gaps. It prints the
// share of its time that the gaps took. A gap of over 300 us is another thread's turn on the CPU,
// and counts for neither side.
#include <alloca.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SHORTEST_GAP = 400, LONGEST_GAP = 300000 };

static long duration, depth;

struct times {
    pthread_t thread;
    long running, interrupted;
};

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

__attribute__((noipa)) static void watch(struct times *times, char *frame) {
    long running = 0, interrupted = 0;
    memset(frame, 1, depth);
    for (long last = now(), end = last + duration; last < end;) {
        long gap = now() - last;
        last += gap;
        if (gap < SHORTEST_GAP) running += gap;
        else if (gap < LONGEST_GAP) interrupted += gap;
    }
    times->running = running, times->interrupted = interrupted;
}

static void *work(void *times) {
    watch(times, alloca(depth));
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    int count = atoi(argv[1]);
    duration = atof(argv[2]) * 1e9, depth = atol(argv[3]) << 10;
    struct times *all = calloc(count, sizeof *all);
    double running = 0, interrupted = 0;
    for (int index = 0; index < count; index++) pthread_create(&all[index].thread, 0, work, &all[index]);
    for (int index = 0; index < count; index++) {
        pthread_join(all[index].thread, 0);
        running += all[index].running, interrupted += all[index].interrupted;
    }
    printf("%f\n", interrupted / running);
    return 0;
}
