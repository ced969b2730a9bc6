// lockstep HERTZ THREADS MILLISECONDS
// Each thread repeats a cycle of exactly 1/HERTZ s on the monotonic clock: three quarters in
// heavy(), then one in light(). It ends after that much CPU time.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static long cycle, budget;

static inline __attribute__((always_inline)) long read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

// Most of the time goes to the inner loop, so that samples fall in the caller and not in the vDSO.
static inline __attribute__((always_inline)) void spin_while(int is_heavy) {
    unsigned long value = cycle;
    while ((read_clock(CLOCK_MONOTONIC) % cycle < cycle * 3 / 4) == is_heavy)
        for (int step = 0; step < 1000; step++) {
            value *= value;
            __asm__ volatile("" : "+r"(value));
        }
}

__attribute__((noipa)) void heavy(void) { spin_while(1); }
__attribute__((noipa)) void light(void) { spin_while(0); }

static void *work(void *unused) {
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < budget)
        for (int round = 0; round < 10; round++) heavy(), light();
    return unused;
}

int main(int argc, char **argv) {
    pthread_t threads[64];
    if (argc != 4 || atoi(argv[2]) > 64) return 2;
    cycle = 1000000000 / atol(argv[1]), budget = atol(argv[3]) * 1000000;
    for (int index = 0; index < atoi(argv[2]); index++) pthread_create(&threads[index], 0, work, 0);
    for (int index = 0; index < atoi(argv[2]); index++) pthread_join(threads[index], 0);
    return 0;
}
