// Spins in a function called NAME. It can be a program or a library.
// With an argument it says that it runs, then spins until it is killed.
#include <unistd.h>

#include "spin.h"

#ifdef LARGE
// Files this large are mapped by their readers, not copied.
const char padding[1 << 20] = {1};
#endif

static __attribute__((noipa)) void NAME(long milliseconds) { SPIN(milliseconds); }

int main(int argc, char **argv) {
    if (argc > 1 && write(1, "\n", 1) != 1) return 1;
    NAME(argc > 1 ? 60000 : 100);
    return 0;
}
