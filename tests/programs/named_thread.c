// Takes its argument for its name, and works for a while.
#include <sys/prctl.h>
#include <time.h>

static volatile unsigned long sink;

int main(int argc, char **argv) {
    prctl(PR_SET_NAME, argv[argc - 1]);
    while (clock() < CLOCKS_PER_SEC / 10)
        for (long step = 0; step < 1000000; step++) sink += step;
    return 0;
}
