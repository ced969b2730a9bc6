// Writes one step in the format of stepper.c, taken in `capture`, which is reached as the argument
// says. Portable to arm64.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>
#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>
#endif

#define FUNCTION __attribute__((noipa))

static char *stack_top, *lowest = (char *)-1, *nowhere;
volatile int sink;

static void on_trap(int signal, siginfo_t *info, void *context) {
    static char maps[1 << 16];
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    int steps = creat("steps", 0600);
#ifdef __x86_64__
    greg_t *r = machine->gregs;
    uint64_t head[] = {r[REG_RAX], r[REG_RBX], r[REG_RCX], r[REG_RDX], r[REG_RSI], r[REG_RDI],
                       r[REG_RBP], r[REG_RSP], r[REG_RIP], r[REG_R8],  r[REG_R9],  r[REG_R10],
                       r[REG_R11], r[REG_R12], r[REG_R13], r[REG_R14], r[REG_R15]};
    char *sp = (char *)r[REG_RSP];
    write(steps, head, sizeof head);
#else
    char *sp = (char *)machine->sp;
    uint64_t vector_granules = 0;
#ifdef __ARM_FEATURE_SVE
    vector_granules = svcntd();
#endif
    write(steps, machine->regs, 33 * 8);
    write(steps, &vector_granules, 8);
#endif
    if (sp > lowest) sp = lowest;
    uint64_t size = stack_top - sp;
    write(steps, &sp, 8);
    write(steps, &size, 8);
    write(steps, sp, size);
    write(creat("maps", 0600), maps, fread(maps, 1, sizeof maps, fopen("/proc/self/maps", "r")));
    _exit(0);
}

FUNCTION void capture(void) { __builtin_trap(); }

FUNCTION void inner(int size) {
    _Alignas(64) volatile char aligned[64];
    volatile char variable[size];
    aligned[0] = variable[0] = 0;
    capture();
    sink = aligned[0] + variable[0];
}

FUNCTION void outer(int unused) {
#ifdef __ARM_FEATURE_SVE
    volatile svint32_t vector = svdup_s32(1);
#endif
    inner(100);
    sink++;
}

FUNCTION void interrupted(void) {
    *(volatile int *)nowhere = 0;
}

int main(int count, char **arguments) {
    // On the main stack, so that one copy holds both.
    char other_stack[1 << 16];
    struct sigaction trap = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    struct sigaction fault = {.sa_handler = outer};
    stack_top = (char *)arguments;
    sigaction(SIGILL, &trap, 0);
    sigaction(SIGTRAP, &trap, 0);
    if (!strcmp(arguments[1], "call")) outer(0);
#ifdef __GLIBC__
    if (!strcmp(arguments[1], "context")) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack};
        makecontext(&context, (void (*)(void))outer, 0);
        setcontext(&context);
    }
#endif
    if (!strcmp(arguments[1], "alternate")) {
        sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, 0);
        lowest = other_stack - 4096;
        fault.sa_flags = SA_ONSTACK;
    }
    sigaction(SIGSEGV, &fault, 0);
#ifdef __aarch64__
    // An emulator has no vDSO to return through, so this brings the same instructions.
    extern char restorer[];
    __asm__("b 1f; .globl restorer; restorer: mov x8, #139; svc #0; 1:");
    long raw[] = {(long)outer, fault.sa_flags | 0x04000000, (long)restorer, 0};
    syscall(134, SIGSEGV, raw, 0, 8);
#endif
    interrupted();
    return sink;
}
