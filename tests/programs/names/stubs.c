// Spends its time in the vDSO, then in calls through the PLT.
#include <string.h>
#include <time.h>

char word[] = "a";
volatile int sink;

__attribute__((noipa)) void ask_time(void) {
    struct timespec now;
    for (int step = 0; step < 100000; step++) clock_gettime(CLOCK_MONOTONIC, &now);
}

__attribute__((noipa)) void compare(void) {
    for (int step = 0; step < 100000; step++) sink = strcmp(word, "b");
}

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 10) ask_time();
    while (clock() < CLOCKS_PER_SEC / 4) compare();
    return 0;
}
