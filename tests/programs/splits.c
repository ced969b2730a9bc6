// Threads that spend three quarters of their time under heavy() and one quarter under light().
// usage: splits THREADS MILLISECONDS [NAP_MICROSECONDS [STACK_KB]]
// The time is the CPU time of all. With a nap, each sleeps after every light().
#include <alloca.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static __thread volatile unsigned long sink;
static long milliseconds, nap, stack_size;

__attribute__((noipa)) void spin(long steps) {
    // In a register, since the speed of a loop through memory changes with each interruption.
    unsigned long value = sink;
    for (long step = 0; step < steps; step++) value = value * value + 1;
    sink = value;
}

__attribute__((noipa)) void heavy(long steps) {
    spin(3 * steps);
    sink++;
}

__attribute__((noipa)) void light(long steps) {
    spin(steps);
    sink++;
}

__attribute__((noipa)) void *work(void *unused) {
    volatile char *frame = alloca(stack_size + 1);
    *frame = 0;
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) {
        heavy(500000);
        light(500000);
        if (nap) usleep(nap);
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t threads[256];
    int count = atoi(argv[1]);
    milliseconds = atol(argv[2]);
    nap = argc > 3 ? atol(argv[3]) : 0;
    stack_size = argc > 4 ? atol(argv[4]) << 10 : 0;
    for (int index = 0; index < count; index++) pthread_create(&threads[index], NULL, work, NULL);
    for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
}
