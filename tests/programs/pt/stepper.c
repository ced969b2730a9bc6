// Single-steps an x86-64 program and writes down each instruction that it ran.
//
//     stepper OUTPUT loader|entry PROGRAM [ARGUMENT...]
//
// From `entry`, it saves the 90,000 steps that the dynamic loader takes.
// The lines of OUTPUT, with numbers in hexadecimal:
//     process PID NAME
//     map START END OFFSET BUILD-ID PATH
//     step ADDRESS KIND VALUE DEPTH
// KIND is one of steps.h. VALUE is a call's return address or what PTWRITE wrote. DEPTH counts the
// calls in progress, by the stack pointer.
#define _GNU_SOURCE
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "steps.h"

static pid_t child;
static FILE *out;

static uint64_t peek(uint64_t address) { return ptrace(PTRACE_PEEKTEXT, child, address, 0); }

// The build-id of the ELF file that starts at `base` in `file`.
static void print_build_id(const char *file, uint64_t base) {
    unsigned char start[4096] = {0};
    int descriptor = open(file, O_RDONLY);
    if (pread(descriptor, start, sizeof start, base) <= 0) err(1, "%s", file);
    close(descriptor);
    const uint32_t note[] = {4, 20, NT_GNU_BUILD_ID, 'G' | 'N' << 8 | 'U' << 16};
    unsigned char *id = memmem(start, sizeof start - 20, note, sizeof note);
    if (!id) errx(1, "%s has no build-id", file);
    for (int index = 0; index < 20; index++) fprintf(out, "%02x", id[sizeof note + index]);
}

static void print_new_maps(void) {
    static uint64_t seen[64];
    static int count;
    char name[64], memory[64], line[4400], path[4096], rights[5];
    sprintf(name, "/proc/%d/maps", child);
    sprintf(memory, "/proc/%d/mem", child);
    FILE *maps = fopen(name, "r");
    while (maps && fgets(line, sizeof line, maps)) {
        uint64_t start, end, offset;
        int fields = sscanf(line, "%lx-%lx %4s %lx %*s %*s %4095s", &start, &end, rights, &offset, path);
        if (fields < 5 || rights[2] != 'x' || !strcmp(path, "[vsyscall]")) continue;
        if (count == 64 || memmem(seen, sizeof seen, &start, sizeof start)) continue;
        seen[count++] = start;
        fprintf(out, "map %lx %lx %lx ", start, end, offset);
        path[0] == '/' ? print_build_id(path, 0) : print_build_id(memory, start);
        fprintf(out, " %s\n", path);
    }
    if (maps) fclose(maps);
}

// What the instruction at `address` does to the flow. `length` is set for conditional branches.
static enum kind classify(uint64_t address, int *length) {
    uint64_t words[2] = {peek(address), peek(address + 8)};
    const unsigned char *start = (unsigned char *)words, *code = start;
    if (!memcmp(code, "\x66\x87\xdb", 3)) return MARK;
    if (!memcmp(code, "\xf3\x48\x0f\xae\xe0", 5)) return PTWRITE;
    while (memchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", *code, 11) || *code >> 4 == 4) code++;
    int is_near = code[0] == 0x0f && code[1] >> 4 == 8, operation = code[1] >> 3 & 7;
    *length = code - start + (is_near ? 6 : 2);
    if (is_near || *code >> 4 == 7 || *code >> 2 == 0xe0 >> 2) return TAKEN;
    if (*code == 0xe9 || *code == 0xeb) return JUMP;
    if (*code == 0xe8) return CALL;
    if (*code == 0xc2 || *code == 0xc3) return RETURN;
    if (*code == 0xff && operation == 2) return INDIRECT_CALL;
    if (*code == 0xff && operation == 4) return INDIRECT_JUMP;
    return code[0] == 0x0f && code[1] == 0x05 ? SYSCALL : PLAIN;
}

// Runs one instruction, and returns the signal that it stopped with, or 0 at the end.
static int step(int signal, struct user_regs_struct *registers) {
    int status;
    if (ptrace(PTRACE_SINGLESTEP, child, 0, signal) || waitpid(child, &status, 0) < 0) err(1, "step");
    if (!WIFSTOPPED(status)) {
        if (status) errx(1, "the program failed");
        return 0;
    }
    ptrace(PTRACE_GETREGS, child, 0, registers);
    return WSTOPSIG(status);
}

static void run_to_entry(void) {
    char name[64];
    uint64_t pair[2] = {0};
    sprintf(name, "/proc/%d/auxv", child);
    FILE *vector = fopen(name, "r");
    while (pair[0] != AT_ENTRY)
        if (!vector || !fread(pair, sizeof pair, 1, vector)) err(1, "%s", name);
    fclose(vector);
    uint64_t entry = pair[1], code = peek(entry);
    ptrace(PTRACE_POKETEXT, child, entry, 0xcc);
    ptrace(PTRACE_CONT, child, 0, 0);
    waitpid(child, NULL, 0);
    ptrace(PTRACE_POKETEXT, child, entry, code);
    ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rip), entry);
}

static void follow(void) {
    static uint64_t slots[4096];  // Where the return addresses of the calls in progress lie.
    int depth = 0;
    struct user_regs_struct now, before;
    ptrace(PTRACE_GETREGS, child, 0, &now);
    for (int stop = SIGTRAP; stop;) {
        int length = 0;
        uint64_t value = 0;
        enum kind kind = classify(now.rip, &length);
        before = now;
        if (kind == PTWRITE) {  // Few processors have it, so it is played.
            value = now.rax;
            now.rip += 5;
            ptrace(PTRACE_SETREGS, child, 0, &now);
        } else if ((stop = step(0, &now)) && stop != SIGTRAP) {
            step(stop, &now);  // Nothing ran. This stops at the start of the handler.
            continue;
        }
        if (kind == PLAIN && now.rip == before.rip) continue;  // One round of a `rep`.
        if (kind == TAKEN && now.rip == before.rip + length) kind = NOT_TAKEN;
        if (kind == CALL || kind == INDIRECT_CALL) value = peek(now.rsp);
        fprintf(out, "step %llx %c %lx %x\n", before.rip, kind, value, depth);
        while (depth && slots[depth - 1] < now.rsp) depth--;
        if (kind == CALL || kind == INDIRECT_CALL) slots[depth++] = now.rsp;
        if (kind == SYSCALL && stop) print_new_maps();
    }
}

int main(int count, char **arguments) {
    if (count < 4) errx(2, "usage: stepper OUTPUT loader|entry PROGRAM [ARGUMENT...]");
    // Handing over is much cheaper on one CPU.
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    if (!(child = fork())) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        // The loader takes hundreds of steps for each variable.
        execve(arguments[3], arguments + 3, (char *[]){NULL});
        err(1, "%s", arguments[3]);
    }
    waitpid(child, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL);
    if (!(out = fopen(arguments[1], "w"))) err(1, "%s", arguments[1]);
    fprintf(out, "process %x %.15s\n", child, basename(arguments[3]));
    if (!strcmp(arguments[2], "entry")) run_to_entry();
    print_new_maps();
    follow();
    return fclose(out);
}
