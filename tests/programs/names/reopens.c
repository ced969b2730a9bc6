// Runs each library in turn and closes it. It fails unless all were at one address.
#include <dlfcn.h>

int main(int argc, char **argv) {
    int (*previous)(int, char **) = 0;
    for (int index = 1; index < argc; index++) {
        void *library = dlopen(argv[index], RTLD_NOW);
        int (*entry)(int, char **) = dlsym(library, "main");
        if ((previous && entry != previous) || entry(1, 0) || dlclose(library)) return 1;
        previous = entry;
    }
    return 0;
}
