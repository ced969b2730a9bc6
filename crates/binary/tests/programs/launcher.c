// Runs a program (x86-64) up to an address, and writes one step in the format of stepper.c.
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    static char bytes[1 << 16], path[64];
    pid_t child = fork();
    if (!child) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execl(arguments[1], arguments[1], NULL);
    }
    int status;
    wait(&status);
    ptrace(PTRACE_POKETEXT, child, strtoul(arguments[2], 0, 16), 0xcc);
    do ptrace(PTRACE_CONT, child, 0, 0);
    while (wait(&status) > 0 && WSTOPSIG(status) != SIGTRAP);

    struct user_regs_struct r;
    ptrace(PTRACE_GETREGS, child, 0, &r);
    sprintf(path, "/proc/%d/mem", child);
    uint64_t size = pread(open(path, O_RDONLY), bytes, 4096, r.rsp);
    uint64_t head[] = {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip - 1, r.r8,
                       r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rsp, size};
    int steps = creat("steps", 0600);
    write(steps, head, sizeof head);
    write(steps, bytes, size);
    sprintf(path, "/proc/%d/maps", child);
    write(creat("maps", 0600), bytes, fread(bytes, 1, sizeof bytes, fopen(path, "r")));
    kill(child, SIGKILL);
}
