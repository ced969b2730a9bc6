// Leaves functions without returning from them, and loads a library late.
#include <dlfcn.h>
#include <ucontext.h>

#define APART extern "C" __attribute__((noipa))

static volatile int sink;
static ucontext_t main_context, other_context;

APART void clean_up() { sink += 1; }
APART void handle() { sink += 2; }
APART void take_turn() { sink += 3; }
APART void between_turns() { sink += 4; }
APART void thrower() { throw 1; }

APART void middle() {
    struct Guard {
        __attribute__((always_inline)) ~Guard() { clean_up(); }
    } guard;
    thrower();
}

APART void catcher() {
    try {
        middle();
    } catch (int) {
        handle();
    }
}

APART void coroutine() {
    for (;;) {
        take_turn();
        swapcontext(&other_context, &main_context);
    }
}

int main() {
    static char stack[65536];
    catcher();
    getcontext(&other_context);
    other_context.uc_stack = {stack, 0, sizeof stack};
    makecontext(&other_context, coroutine, 0);
    for (int turn = 0; turn < 3; turn++) {
        swapcontext(&main_context, &other_context);
        between_turns();
    }
    sink = ((int (*)(int))dlsym(dlopen("./library.so", RTLD_NOW), "from_library"))(3);
}
