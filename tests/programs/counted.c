// Does a known number of things: counted ACTION N [wait]
// With "wait" it starts only once it can read a byte from its standard input.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void calls(long count) {
    for (long call = 0; call < count; call++) syscall(SYS_getpgid, call % 4);
}

static void *nap(void *unused) {
    usleep(1000);
    return unused;
}

int main(int argc, char **argv) {
    const char *action = argv[1];
    long count = atol(argv[2]);
    char byte;
    if (argc > 3 && read(0, &byte, 1) != 1) return 1;
    if (!strcmp(action, "calls")) calls(count);
    if (!strcmp(action, "family")) {
        fork();
        calls(count);
        wait(0);
    }
    if (!strcmp(action, "faults")) {
        for (long page = 0; page < count; page++)
            *(volatile char *)mmap(0, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    }
    for (long step = 0; step < count && !strcmp(action, "sleeps"); step++) nap(0);
    // Two switches each: the thread's sleep, and the wait for it.
    for (long step = 0; step < count && !strcmp(action, "threads"); step++) {
        pthread_t thread;
        pthread_create(&thread, 0, nap, 0);
        pthread_join(thread, 0);
    }
    return 0;
}
