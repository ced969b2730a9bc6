// Both sides of a fork spin, the child under a name and in a library of its own.
#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

__attribute__((noipa)) void shared(void) { SPIN(60); }

static int run(const char *library) {
    shared();
    int (*entry)(int, char **) = dlsym(dlopen(library, RTLD_NOW), "main");
    return entry(1, 0);
}

int main(void) {
    if (fork() == 0) return prctl(PR_SET_NAME, "child") || run("./second");
    int status = run("./first");
    wait(0);
    return status;
}
