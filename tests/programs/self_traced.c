// Writes the Intel PT packets of a loop, for fake_pt.c to hand to a recorder. Build with -no-pie.
// With `thread` they are for a thread's buffer, and else for this CPU's. With `rotate` it writes them
// twice, and in between asks its parent for a new file, while it stays on the CPU.
#define _GNU_SOURCE
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// A call takes 128 bytes, so that a full buffer ends between packets, as a processor's does.
enum { CALLS = 200, TNT_PACKETS = 91 };

void spin(int rounds);
__asm__(".globl spin; .type spin, @function; spin: dec %edi; jnz spin; ret; .size spin, . - spin");

static void put(FILE *file, unsigned long value, int size) { fwrite(&value, size, 1, file); }

static unsigned long counter(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 2 * (now.tv_sec * 1000000000UL + now.tv_nsec - 1000);
}

static void trace(int buffer) {
    FILE *file = fopen("trace.new", "w");
    for (int call = 0; call < CALLS; call++) {
        for (int pair = 0; pair < 8; pair++) put(file, 0x8202, 2); // PSB
        put(file, 0x19 | counter() << 8, 8);                       // TSC
        put(file, 0x23020199, 4);                                  // MODE.Exec, PSBEND
        put(file, 0x71 | (unsigned long)spin << 8, 7);             // TIP.PGE
        for (int packet = 0; packet < TNT_PACKETS; packet++) put(file, 0xfe, 1); // Taken six times
        put(file, 0x0104, 2);                                      // Not taken, TIP.PGD
        spin(6 * TNT_PACKETS + 1);
    }
    fclose(file);
    char name[32];
    snprintf(name, sizeof name, "trace.%d", buffer);
    rename("trace.new", name);
    while (access(name, F_OK) == 0) usleep(2000);
}

int main(int argc, char **argv) {
    int cpu = sched_getcpu();
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
    usleep(1); // So that a switch to this thread is recorded on this CPU.

    const char *mode = argc > 1 ? argv[1] : "";
    trace(strcmp(mode, "thread") ? cpu : -1);
    if (strcmp(mode, "rotate")) return 0;
    kill(getppid(), SIGUSR2);
    glob_t finished;
    while (glob("perf.data.2*", 0, NULL, &finished)) {}
    trace(cpu);
}
