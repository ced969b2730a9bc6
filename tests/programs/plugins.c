// Runs two libraries of the same size in turn, so that each is mapped where the other was.
// Built with -DPLUGIN=NAME it is such a library.
#ifdef PLUGIN
static volatile unsigned long sink;

__attribute__((noipa)) static void PLUGIN(void) {
    for (long step = 0; step < 5000000; step++) sink += step;
}

void run(void) {
    PLUGIN();
    sink++;
}
#else
#include <dlfcn.h>
#include <time.h>

static volatile int turns;

static inline __attribute__((always_inline)) void use(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(void))dlsym(library, "run"))();
    dlclose(library);
    turns++;
}

__attribute__((noipa)) void calls_one(void) { use("./one.so"); }
__attribute__((noipa)) void calls_two(void) { use("./two.so"); }

int main(void) {
    while (clock() < CLOCKS_PER_SEC) {
        calls_one();
        calls_two();
    }
}
#endif
