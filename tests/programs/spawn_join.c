// spawn_join first|thread|process|wait|kernel ROUNDS
// A parent works for 300 us, starts a thread called "brief" that works as long, and joins it.
// The parent is the first thread, a later one, or a child process. With "wait" it starts when the
// input ends, and with "kernel" the brief threads spend their time in the kernel.
// Prints the CPU seconds of the parent's work and of the brief threads'.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int rounds, random_bytes = -1;
static double parent_seconds, brief_seconds;

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) double work(int source) {
    static char buffer[16 << 10];
    double start = cpu_seconds(), used;
    while ((used = cpu_seconds() - start) < 300e-6) {
        if (source >= 0 && read(source, buffer, sizeof buffer) > 0) continue;
        for (volatile int step = 0; step < 30000; step++) {}
    }
    return used;
}

__attribute__((noipa)) void in_parent(void) { parent_seconds += work(-1); }

__attribute__((noipa)) void *in_brief(void *unused) {
    prctl(PR_SET_NAME, "brief");
    brief_seconds += work(random_bytes);
    return unused;
}

static void *parent(void *unused) {
    for (int round = 0; round < rounds; round++) {
        pthread_t thread;
        in_parent();
        if (pthread_create(&thread, 0, in_brief, 0) || pthread_join(thread, 0)) exit(1);
    }
    printf("%f %f\n", parent_seconds, brief_seconds);
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    rounds = atoi(argv[2]);
    pthread_t thread;
    switch (argv[1][0]) {
    case 't':
        return pthread_create(&thread, 0, parent, 0) || pthread_join(thread, 0);
    case 'p':
        if (fork()) return wait(0) < 0;
        break;
    case 'w':
        while (getchar() != EOF) {}
        break;
    case 'k':
        random_bytes = open("/dev/urandom", O_RDONLY);
    }
    parent(0);
    return 0;
}
