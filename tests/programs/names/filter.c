// Spends its time in a BPF program called `busy`, which it runs as a test and attaches nowhere.
// With an argument it says that it runs, then goes on until it is killed.
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct bpf_insn code[] = {
        {BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 0},
        {BPF_ALU64 | BPF_ADD | BPF_K, 0, 0, 0, 1},
        {BPF_JMP | BPF_JLT | BPF_K, 0, 0, -2, 4000},
        {BPF_JMP | BPF_EXIT},
    };
    static char packet[64];
    static union bpf_attr load, run;
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insn_cnt = 4, load.insns = (uintptr_t)code, load.license = (uintptr_t) "MIT";
    __builtin_strcpy(load.prog_name, "busy");
    int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    if (program < 0 || (argc > 1 && write(1, "\n", 1) != 1)) return 1;
    run.test.prog_fd = program, run.test.repeat = 1000;
    run.test.data_in = (uintptr_t)packet, run.test.data_size_in = sizeof packet;
    while (clock() < (argc > 1 ? 60 * CLOCKS_PER_SEC : CLOCKS_PER_SEC / 8))
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run)) return 1;
    return 0;
}
