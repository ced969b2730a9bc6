// shapes FAULTS THREADS MAPPINGS DEPTH
// Takes FAULTS page faults in each thread in turn, DEPTH frames down, after mapping code that often.
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, PAGES = 64 };
static volatile char *pages;
static long faults, depth;
static volatile long taken;

// The two call sites give each depth up to 64 distinct stacks.
__attribute__((noipa)) static void descend(long left, long path) {
    if (left == 0) {
        if (taken % PAGES == 0) madvise((void *)pages, PAGES * PAGE, MADV_DONTNEED);
        pages[taken++ % PAGES * PAGE] = 1;
    } else if (path % 2) {
        descend(left - 1, path / 2);
        (void)taken;
    } else {
        descend(left - 1, path / 2);
        (void)taken, (void)taken;
    }
}

static void *work(void *unused) {
    for (long fault = 0; fault < faults; fault++) descend(depth, fault % 64);
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    faults = atol(argv[1]), depth = atol(argv[4]);
    pages = mmap(0, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int own = open("/proc/self/exe", O_RDONLY);
    for (long mapping = 0; mapping < atol(argv[3]); mapping++) {
        if (mmap(0, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, own, 0) == MAP_FAILED) return 1;
        // A sample between two mappings makes a reader keep both states of the address space.
        descend(depth, 0);
    }
    for (long count = 0; count < atol(argv[2]); count++) {
        pthread_t thread;
        if (pthread_create(&thread, 0, work, 0) || pthread_join(thread, 0)) return 1;
    }
    return 0;
}
