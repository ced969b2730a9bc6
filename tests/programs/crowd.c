// crowd threads|processes COUNT MICROSECONDS
// Each task takes exactly 3 page faults in fault(), then spins for that much CPU time on average. Threads all
// exist at once: a line is printed, and they start when the input ends. Processes come one after
// another. The last line is the CPU seconds used since the start.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long spin_time;
static pthread_barrier_t start;

__attribute__((noipa)) void fault(volatile char *page) { *page = 1; }

static long thread_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

__attribute__((noipa)) void work(void) {
    char *pages = mmap(0, 3 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, 3 << 16, MADV_NOHUGEPAGE);
    for (int page = 0; page < 3; page++) fault(pages + (page << 16));
    // Uneven lengths, so that the tasks do not all end at the same point of a period.
    long start = thread_time(), length = spin_time / 2 + syscall(SYS_gettid) * 7919 % (spin_time + 1);
    while (thread_time() < start + length)
        for (volatile int step = 0; step < 5000; step++) {}
}

static void *thread(void *unused) {
    pthread_barrier_wait(&start);
    work();
    return unused;
}

static double seconds(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    int count = atoi(argv[2]);
    spin_time = atol(argv[3]);
    if (argv[1][0] == 'p') {
        for (int index = 0; index < count; index++) {
            if (fork() == 0) work(), _exit(0);
            wait(0);
        }
    } else {
        pthread_t *threads = calloc(count, sizeof *threads);
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 256 << 10);
        pthread_barrier_init(&start, 0, count + 1);
        for (int index = 0; index < count; index++)
            if (pthread_create(&threads[index], &small, thread, 0)) return 1;
        if (write(1, "\n", 1) != 1) return 1;
        while (getchar() != EOF) {}
        pthread_barrier_wait(&start);
        for (int index = 0; index < count; index++) pthread_join(threads[index], 0);
    }
    printf("%f\n", seconds(RUSAGE_SELF) + seconds(RUSAGE_CHILDREN));
    return 0;
}
