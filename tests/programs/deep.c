// Spins under a stack of the shape that the first argument names, for the CPU time in milliseconds
// that the second gives. Each shape has its own leaf, whose true callers are therefore known.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
// Keeps a local alive, and the call before it from becoming a jump.
#define KEEP(local) __asm__ volatile("" : : "r"(local) : "memory")

static volatile unsigned long sink;
static long budget, turn;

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
APART void spin_first(void) { spin_for(turn); }
APART void spin_second(void) { spin_for(turn); }

APART void recurse(int depth) {
    char local[240];
    KEEP(local);
    depth > 1 ? recurse(depth - 1) : spin();
    KEEP(local);
}

APART void recurse_thinly(int depth) {
    depth > 1 ? recurse_thinly(depth - 1) : spin();
    sink++;
}

APART void untouched(void) {
    char local[24 << 10];
    KEEP(local);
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

APART void first(void) { megabyte(spin_first); sink++; }
APART void second(void) { megabyte(spin_second); sink++; }

// Leaves return addresses where megabyte's own is, and sleeps there.
APART void nap(void) { usleep(3000); sink++; }
APART void idle(void) { nap(); sink++; }

APART void handler(int signal) { spin(); sink += signal; }
APART void interrupted(void) { raise(SIGUSR1); sink++; }
APART void *thread(void *unused) { megabyte(spin); return unused; }

static void handle(int flags) {
    static char stack[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

int main(int argc, char **argv) {
    const char *shape = argv[1];
    budget = atol(argv[2]) * 1000;
    turn = argc > 3 ? atol(argv[3]) : 0;
    pthread_t threads[2];
    if (!strcmp(shape, "recurse")) recurse(turn);
    if (!strcmp(shape, "recurse_thinly")) recurse_thinly(turn);
    if (!strcmp(shape, "untouched")) untouched();
    if (!strcmp(shape, "realigned")) realigned(argc * 100);
    if (!strcmp(shape, "megabyte")) megabyte(spin);
    if (!strcmp(shape, "signal")) handle(0), interrupted();
    if (!strcmp(shape, "alternate")) handle(SA_ONSTACK), interrupted();
    if (!strcmp(shape, "turns")) while (has_time()) first(), second();
    if (!strcmp(shape, "naps")) while (has_time()) first(), idle();
    if (!strcmp(shape, "private")) usleep(300000), prctl(PR_SET_DUMPABLE, 0), megabyte(spin);
    if (!strcmp(shape, "threads")) {
        for (int index = 0; index < 2; index++) pthread_create(&threads[index], NULL, thread, NULL);
        for (int index = 0; index < 2; index++) pthread_join(threads[index], NULL);
    }
    return 0;
}
