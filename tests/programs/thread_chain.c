// Starts 300 threads, each from the one before, and prints a line when 100 exist. Once its input
// ends, each takes exactly 10 page faults in fault().
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noipa)) void fault(volatile char *page) { *page = 1; }

static void *work(void *argument) {
    long number = (long)argument;
    pthread_t next;
    if (number == 100 && write(1, "\n", 1) != 1) _exit(1);
    if (number >= 100) usleep(500);
    if (number < 300 && pthread_create(&next, 0, work, (void *)(number + 1))) _exit(1);
    char byte, *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    while (read(0, &byte, 1) > 0) {}
    for (int round = 0; round < 10; round++) {
        fault(page);
        madvise(page, 4096, MADV_DONTNEED);
    }
    if (number < 300) pthread_join(next, 0);
    return 0;
}

int main(void) {
    work((void *)1);
    return 0;
}
