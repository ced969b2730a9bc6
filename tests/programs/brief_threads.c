// Runs 600 threads in turn, each for half a millisecond of CPU time.
#include <pthread.h>
#include <time.h>

static void *work(void *unused) {
    struct timespec used;
    do {
        for (volatile int step = 0; step < 20000; step++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_nsec < 500000);
    return unused;
}

int main(void) {
    for (int round = 0; round < 600; round++) {
        pthread_t thread;
        if (pthread_create(&thread, 0, work, 0) || pthread_join(thread, 0)) return 1;
    }
    return 0;
}
