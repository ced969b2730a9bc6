// `leaf` has no frame and no return, and follows a function that ends in a call of `exit`.
#include <stdlib.h>

#define FUNCTION __attribute__((noipa))

volatile long sink;

FUNCTION long done(long n) { return n & 1; }
long (*volatile next)(long) = done;

FUNCTION long checked(long n) {
    if (__builtin_expect(n < 0, 0)) exit(3);
    return done(n) + n;
}

FUNCTION long leaf(long n) { return next(n * sink); }
FUNCTION long middle(long n) { return leaf(n) + 1; }
void traced(void) { sink = checked(1) + middle(2); }
