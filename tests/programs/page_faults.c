// Takes exactly the given number of page faults in fault(), and a few more as it starts.
// With a second argument it keeps its parent stopped meanwhile.
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noipa)) void fault(volatile char *page) { *page = 1; }

int main(int argc, char **argv) {
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc > 2) kill(getppid(), SIGSTOP);
    for (long left = atol(argv[1]); left > 0; left--) {
        fault(page);
        madvise(page, 4096, MADV_DONTNEED);
    }
    if (argc > 2) kill(getppid(), SIGCONT);
    return 0;
}
