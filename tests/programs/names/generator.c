// A small JIT compiler. It runs `early` for 60 ms, then `late` for 120 ms, and describes each just
// before it runs. The arguments choose:
//   map    in /tmp/perf-PID.map, at two addresses. Its pid goes to standard output.
//   dump   in a jitdump file, at one address, with lines
//   none   nowhere
// and then `memfd` for code in a file of that kind, `apart` for two addresses in a dump,
// or `wait` to end only when input does.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// Counts its argument down to zero.
#ifdef __x86_64__
#define MACHINE 62
static const char LOOP[] = "\x48\xff\xcf\x75\xfb\xc3";
#else
#define MACHINE 183
static const char LOOP[] = "\x00\x04\x00\xf1\xe1\xff\xff\x54\xc0\x03\x5f\xd6";
#endif

static FILE *file;
static int is_dump;

static void put(uint32_t low, uint32_t high) { fwrite((uint32_t[]){low, high}, 4, 2, file); }
static void put_word(uint64_t word) { fwrite(&word, 8, 1, file); }

static void start_record(uint32_t kind, uint32_t size) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    put(kind, 16 + size);
    put_word(now.tv_sec * 1000000000ull + now.tv_nsec);
}

static void dump(char *code, const char *name, int line) {
    uint64_t address = (uint64_t)code;
    start_record(2, 32 + sizeof "script.js");
    put_word(address), put_word(1), put_word(address), put(line, 0);
    fwrite("script.js", sizeof "script.js", 1, file);
    start_record(0, 40 + strlen(name) + 1 + sizeof LOOP);
    put(getpid(), getpid());
    put_word(address), put_word(address), put_word(sizeof LOOP), put_word(line);
    fwrite(name, strlen(name) + 1, 1, file);
    fwrite(code, sizeof LOOP, 1, file);
}

static void run(char *code, const char *name, int milliseconds) {
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    if (is_dump) dump(code, name, milliseconds);
    else if (file) fprintf(file, "%lx %zx %s\n", (uintptr_t)code, sizeof LOOP, name);
    fflush(0);
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        ((void (*)(long))code)(1000000);
}

int main(int argc, char **argv) {
    char path[64];
    const char *option = argc > 2 ? argv[2] : "";
    printf("%d\n", getpid());
    is_dump = !strcmp(argv[1], "dump");
    sprintf(path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    if (strcmp(argv[1], "none") && !(file = fopen(path, "w+"))) return 1;
    if (is_dump) {
        put(0x4a695444, 1), put(40, MACHINE), put(0, getpid()), put_word(0), put_word(0);
        mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0);
    }
    int memory = strcmp(option, "memfd") ? -1 : memfd_create("code", 0);
    if (memory >= 0 && ftruncate(memory, 4096)) return 1;
    int kind = memory < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    char *page = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, kind, memory, 0);
    run(page, "early", 60);
    run(is_dump && strcmp(option, "apart") ? page : page + 64, "late", 120);
    return !strcmp(option, "wait") && getchar() != EOF;
}
