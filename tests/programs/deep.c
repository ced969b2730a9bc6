// Spins under a stack of the shape that the first argument names, for the CPU time in milliseconds
// that the second gives. The true callers of each shape are known.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
// Keeps a local alive, and the call before it from becoming a jump.
#define KEEP(local) __asm__ volatile("" : : "r"(local) : "memory")

static volatile unsigned long sink;
static long budget;

static long microseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void spin_for(long length) {
    long end = microseconds(CLOCK_MONOTONIC) + length;
    while (microseconds(CLOCK_MONOTONIC) < end)
        for (int step = 0; step < 20000; step++) sink++;
}

static int has_time(void) { return microseconds(CLOCK_PROCESS_CPUTIME_ID) < budget; }

APART void spin(void) { while (has_time()) spin_for(2000); }

APART void recurse(int depth) {
    char local[240];
    KEEP(local);
    depth > 1 ? recurse(depth - 1) : spin();
    KEEP(local);
}

// Gives up after 20 s of CPU time.
APART void spin_until_mapped(char *bytes, long size) {
    unsigned char is_mapped[16];
    long page = sysconf(_SC_PAGESIZE), count = size / page - 1;
    char *first = bytes + (-(long)bytes & (page - 1));
    do {
        spin_for(2000);
        mincore(first, count * page, is_mapped);
    } while (memchr(is_mapped, 0, count) && microseconds(CLOCK_PROCESS_CPUTIME_ID) < 20000000);
    budget += microseconds(CLOCK_PROCESS_CPUTIME_ID);
}

APART void untouched(int waits) {
    char local[40 << 10];
    KEEP(local);
    if (waits) spin_until_mapped(local, sizeof local);
    spin();
    KEEP(local);
}

APART void realigned(int size) {
    _Alignas(256) char local[256];
    char *more = alloca(size);
    KEEP(local);
    KEEP(more);
    spin();
    KEEP(local);
}

APART void megabyte(void (*leaf)(void)) {
    char local[1 << 20];
    KEEP(local);
    leaf();
    KEEP(local);
}

APART void of_left(void) { spin_for(1000); }
APART void of_right(void) { spin_for(1000); }
APART void left(void) { megabyte(of_left); sink++; }
APART void right(void) { megabyte(of_right); sink++; }
APART void handler(int signal) { spin(); sink += signal; }
APART void interrupted(void) { raise(SIGUSR1); sink++; }
APART void *thread(void *unused) { megabyte(spin); return unused; }

int main(int argc, char **argv) {
    const char *shape = argv[1];
    budget = atol(argv[2]) * 1000;
    pthread_t threads[2];
    if (!strcmp(shape, "recurse")) recurse(atoi(argv[3]));
    if (!strcmp(shape, "untouched")) untouched(0);
    if (!strcmp(shape, "untouched_until_read")) untouched(1);
    if (!strcmp(shape, "realigned")) realigned(argc * 100);
    if (!strcmp(shape, "megabyte")) megabyte(spin);
    if (!strcmp(shape, "turns")) while (has_time()) left(), right();
    if (!strcmp(shape, "undumpable")) prctl(PR_SET_DUMPABLE, 0), megabyte(spin);
    if (!strcmp(shape, "signal")) signal(SIGUSR1, handler), interrupted();
    if (!strcmp(shape, "threads")) {
        for (int index = 0; index < 2; index++) pthread_create(&threads[index], NULL, thread, NULL);
        for (int index = 0; index < 2; index++) pthread_join(threads[index], NULL);
    }
    return 0;
}
