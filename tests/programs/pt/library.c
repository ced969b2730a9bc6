// The shared library of traced.c.
__attribute__((noinline)) static int mix(int value) { return value * 31 ^ value >> 3; }

int from_library(int count) {
    int sum = 0;
    while (count--) sum += mix(count);
    return sum;
}
