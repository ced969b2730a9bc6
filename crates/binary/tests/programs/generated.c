// Calls into generated code that keeps a frame pointer, which calls back.
#include <string.h>
#include <sys/mman.h>

static void (*generated)(void (*)(void));
volatile long sink;

__attribute__((constructor)) static void generate(void) {
    // push %rbp; mov %rsp, %rbp; push $1; push $2; call *%rdi; leave; ret
    static const char code[] = "\x55\x48\x89\xe5\x6a\x01\x6a\x02\xff\xd7\xc9\xc3";
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    generated = memcpy(page, code, sizeof code);
}

static void callback(void) { sink++; }

void traced(void) {
    generated(callback);
    sink++;
}
