// Calls `called`, which is JIT code, with its address in rbp. Its prologue pushes that address,
// which then looks like a return address into `idle`, the function before it. x86-64 only.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
    // push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret
    static const char code[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 20 idle\n%lx 20 called\n", (long)page, (long)page + 32);
    fclose(map);
    printf("%d\n", getpid());
    register void (*called)(long) __asm__("rbp") = memcpy(page + 32, code, sizeof code);
    __asm__ volatile("" : "+r"(called));
    called(400000000);
    __asm__ volatile("" : "+r"(called));
    return 0;
}
