// Threads that mostly wait. The only caller of `compress` is `serve`, whose frame is as large as
// that of `wait_for_work`. With -DLIBRARY this is the library that holds `compress`.
#include <poll.h>
#include <pthread.h>
#include <time.h>

#define APART __attribute__((noipa))

#ifdef LIBRARY
void compress(void) {
    volatile char window[256 << 10];
    for (int step = 0; step < 50000; step++) window[step & 255]++;
}
#else
void compress(void);
static volatile long sink;

APART void serve(void) { compress(); sink++; }
APART void wait_for_work(void) { poll(0, 0, 5); sink++; }

static void *work(void *unused) {
    while (clock() < CLOCKS_PER_SEC / 2) wait_for_work(), serve();
    return unused;
}

int main(void) {
    pthread_t threads[32];
    for (int index = 0; index < 32; index++) pthread_create(&threads[index], 0, work, 0);
    for (int index = 0; index < 32; index++) pthread_join(threads[index], 0);
}
#endif
