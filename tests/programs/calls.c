// A call graph with forks, recursion and a second thread. Build it with frame pointers.
// The work is a fixed number of steps, and no two paths get nearly the same.
#include <pthread.h>
#include <sys/prctl.h>

static volatile unsigned long sink;

#define FUNCTION __attribute__((noipa)) void
#define SPIN(millions) for (long step = 0; step < (millions) * 1000000L; step++) sink += step

FUNCTION first_leaf(int millions) { SPIN(millions); }

FUNCTION second_leaf(int millions) { SPIN(millions); }

FUNCTION middle(int millions) {
    first_leaf(4 * millions);
    second_leaf(2 * millions);
    SPIN(millions);
}

FUNCTION recurse(int depth) {
    if (depth == 0) {
        first_leaf(27);
    } else {
        recurse(depth - 1);
        second_leaf(depth);
    }
}

static void *worker(void *unused) {
    prctl(PR_SET_NAME, "worker one");
    middle(2);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0);
    pthread_join(thread, 0);
    middle(7);
    recurse(3);
    first_leaf(5);
    return 0;
}
