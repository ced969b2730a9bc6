// Every way to move the instruction pointer, and a loop to repeat. With an argument, it is longer.
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

int from_library(int count);

static volatile int sink;
static jmp_buf escape;

APART static int fibonacci(int n) {
    if (n < 2) return n;
    int sum = fibonacci(n - 1) + fibonacci(n - 2);
    return sink = sum;
}

// Deeper than the 64 return addresses that the processor remembers.
APART static void descend(int depth) {
    if (depth) descend(depth - 1);
    sink++;
}

APART static int tail_callee(int value) { return value + sink; }
APART static int tail_caller(int value) { return tail_callee(value * 3); }

APART static void choose(int which) {
    switch (which) {
        case 0: sink += 3; break;
        case 1: sink ^= 5; break;
        case 2: sink *= 7; break;
        case 3: sink -= 11; break;
        case 4: sink |= 13; break;
        case 5: sink <<= 1; break;
    }
}

APART static void leap(int depth) {
    if (depth) leap(depth - 1);
    if (sink != -1) longjmp(escape, 1);
}

APART static void after_leap(void) { sink++; }
APART static void on_signal(int number) { sink += tail_callee(number); }
APART static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }

// Sorts and hashes: about one instruction in eight is a taken branch, as in most programs.
APART static void work(unsigned seed) {
    int values[24];
    for (int index = 0; index < 24; index++) values[index] = (seed = seed * 1103515245 + 12345) >> 20;
    qsort(values, 24, sizeof *values, compare);
    for (int index = 0; index < 24; index++) {
        unsigned hash = values[index];
#pragma GCC unroll 8
        for (int round = 0; round < 8; round++) hash = (hash ^ hash >> 15) * 0x2c1b3c6d + round;
        choose(hash % 6);
    }
    sink += from_library(4);
}

int main(int count, char **arguments) {
    char bytes[100], *target = bytes;
    size_t size = sizeof bytes;
    struct timespec now;
    sink = fibonacci(10) + tail_caller(1);
    descend(100);
    __asm__ volatile("rep stosb" : "+D"(target), "+c"(size) : "a"(0) : "memory");
    __asm__ volatile("ptwrite %0" : : "a"(0x1122334455667788));
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (!setjmp(escape)) leap(3);
    after_leap();
    signal(SIGUSR1, on_signal);
    kill(getpid(), SIGUSR1);
#pragma GCC unroll 1
    for (int round = 0, rounds = count > 1 ? atoi(arguments[1]) : 3; round < rounds; round++) {
        __asm__ volatile("xchg %bx,%bx");
        work(round);
    }
    return 0;
}
