// Works in main, in the C library and in a thread.
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#define APART __attribute__((noipa))

APART void in_libc(clock_t end) {
    char text[99];
    while (clock() < end)
        for (int step = 0; step < 1000; step++) snprintf(text, sizeof text, "%f", step * 1.1);
}

APART void *thread(void *unused) {
    in_libc(CLOCKS_PER_SEC * 4 / 10);
    return unused;
}

int main(void) {
    pthread_t handle;
    in_libc(CLOCKS_PER_SEC * 2 / 10);
    pthread_create(&handle, 0, thread, 0);
    pthread_join(handle, 0);
}
