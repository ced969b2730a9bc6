// Three functions with the same code, of which only `wanted` runs: directly, and with an argument
// through a pointer.
#define TWIN(name) __attribute__((noipa)) void name(long n) { for (volatile long i = 0; i < n; i++); }

TWIN(_a)
TWIN(never_called)
TWIN(wanted)

void (*volatile pointer)(long) = wanted;

int main(int argc, char **argv) {
    if (argc > 5) _a(argc), never_called(argc);
    if (argc > 1) pointer(100000000);
    else wanted(100000000);
    return 0;
}
