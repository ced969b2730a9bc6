// Runs `traced` one instruction at a time (x86-64), and writes the registers and the stack of
// every step to "steps", then its mappings to "maps" and its vDSO to "vdso".
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <ucontext.h>
#include <unistd.h>

#define FLIP_TRAP_FLAG \
    __asm__ volatile("pushf; .cfi_adjust_cfa_offset 8; xorl $0x100, (%rsp); popf; .cfi_adjust_cfa_offset -8")

void traced(void);

static int steps;
static char *stack_top;
static char trap_stack[1 << 16];

// A step is the registers in perf's order, the address and size of the stack, and the stack.
static void on_trap(int signal, siginfo_t *info, void *context) {
    static const int order[17] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
                                  REG_RBP, REG_RSP, REG_RIP, REG_R8,  REG_R9,  REG_R10,
                                  REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint64_t head[19];
    for (int i = 0; i < 17; i++) head[i] = registers[order[i]];
    head[17] = registers[REG_RSP];
    head[18] = stack_top - (char *)registers[REG_RSP];
    write(steps, head, sizeof head);
    write(steps, (void *)registers[REG_RSP], head[18]);
}

__attribute__((noinline)) static void trace(void) {
    stack_t stack = {.ss_sp = trap_stack, .ss_size = sizeof trap_stack};
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaltstack(&stack, 0);
    sigaction(SIGTRAP, &action, 0);
    write(steps, "", 0);  // Binds `write` before the handler needs it.
    FLIP_TRAP_FLAG;
    __asm__ volatile("nop");  // The first step comes one instruction later.
    traced();
    FLIP_TRAP_FLAG;
}

static void *thread(void *unused) {
    stack_top = (char *)pthread_self();
    trace();
    return 0;
}

static void save(const char *name, const void *bytes, size_t size) {
    write(creat(name, 0600), bytes, size);
}

int main(int count, char **arguments) {
    static char maps[1 << 16];
    steps = creat("steps", 0600);
    if (count > 1) {
        pthread_t id;
        pthread_create(&id, 0, thread, 0);
        pthread_join(id, 0);
    } else {
        stack_top = (char *)arguments;
        trace();
    }
    save("maps", maps, fread(maps, 1, sizeof maps - 1, fopen("/proc/self/maps", "r")));
    char *line = strstr(maps, "[vdso]");
    while (line[-1] != '\n') line--;
    unsigned long start, end;
    sscanf(line, "%lx-%lx", &start, &end);
    save("vdso", (void *)start, end - start);
}
