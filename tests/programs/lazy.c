// Spends its time in the dynamic linker, when LD_BIND_NOT makes that resolve every call afresh.
#include <stdlib.h>

__attribute__((noipa)) int call_library(int times) {
    int total = 0;
    while (times--) total += rand() & 1;
    return total;
}

int main(void) { return call_library(500000) < 0; }
