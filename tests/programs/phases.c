// Works in early() until a file named "late" exists, then in late() until one named "end" does.
// It rests half of the time, and gives up after a minute. The argument is its thread's name.
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noipa)) void early(void) {
    for (long step = 0; step < 1000000; step++) sink += step; // the early line
}

__attribute__((noipa)) void late(void) {
    for (long step = 0; step < 1000000; step++) sink ^= step;
}

int main(int argc, char **argv) {
    alarm(60);
    if (argc > 1) prctl(PR_SET_NAME, argv[1]);
    puts("\033[2Jphases has started");
    fflush(stdout);
    while (access("end", F_OK) != 0) {
        access("late", F_OK) != 0 ? early() : late();
        usleep(3000);
    }
    return 3;
}
