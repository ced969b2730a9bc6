// Talks to a recorder as perf's clients do, with commands on descriptor 8 and answers on 9. It takes
// 50 page faults in each of before(), inside() and after(), and asks for only the second to be
// sampled. The first argument replaces "enable". Others are sent last, and then it sleeps.
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FAULTS(name)                                                                            \
    __attribute__((noipa)) void name(void) {                                                    \
        char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); \
        for (int round = 0; round < 50; round++) {                                              \
            *(volatile char *)page = 1;                                                         \
            madvise(page, 4096, MADV_DONTNEED);                                                 \
        }                                                                                       \
    }

FAULTS(before)
FAULTS(inside)
FAULTS(after)

static void ask(const char *command) {
    char answer[5];
    if (write(8, command, strlen(command) + 1) < 0) _exit(3);
    if (read(9, answer, 5) != 5 || strcmp(answer, "ack\n")) _exit(4);
}

int main(int argc, char **argv) {
    before();
    ask(argc > 1 ? argv[1] : "enable\n");
    inside();
    ask("disable\n");
    after();
    for (int index = 2; index < argc; index++) ask(argv[index]);
    if (argc > 2) sleep(600);
    return 0;
}
