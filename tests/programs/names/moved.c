// Runs `moved` from memory that no file on disk stands for. With -DLIBRARY this is only `moved`.
// usage: moved unlinked | memfd | copied | embedded
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 1 << 16 };

__attribute__((noipa, section("hot"), aligned(PAGE))) void moved(void) {
    for (volatile long step = 0; step < 1000000; step++);
}
// Nothing else shares its pages.
__asm__(".section hot, \"ax\"\n.subsection 1\n.balign 65536\n.text");

#ifndef LIBRARY
static void *load_copy(int copy, const char *path) {
    sendfile(copy, open("library", O_RDONLY), 0, 1 << 24);
    void *function = dlsym(dlopen(path, RTLD_NOW), "moved");
    unlink(path);
    close(copy);
    return function;
}

static void *copy_own_text(void) {
    static char text[PAGE];
    memcpy(text, moved, PAGE);
    mmap(moved, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(moved, text, PAGE);
    mprotect(moved, PAGE, PROT_READ | PROT_EXEC);
    return moved;
}

// `archive` has the library after one PAGE of other bytes. Its addresses are its file offsets.
static void *map_from_archive(void) {
    Dl_info found;
    char *function = dlsym(dlopen("./library", RTLD_NOW), "moved");
    dladdr(function, &found);
    long offset = PAGE + (function - (char *)found.dli_fbase);
    return mmap(0, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("archive", O_RDONLY), offset);
}

int main(int argc, char **argv) {
    void (*function)(void) = 0;
    if (!strcmp(argv[1], "unlinked")) function = load_copy(creat("copy", 0700), "./copy");
    if (!strcmp(argv[1], "memfd")) function = load_copy(dup2(memfd_create("copy", 0), 9), "/dev/fd/9");
    if (!strcmp(argv[1], "copied")) function = copy_own_text();
    if (!strcmp(argv[1], "embedded")) function = map_from_archive();
    while (clock() < CLOCKS_PER_SEC * 3 / 10) function();
}
#endif
