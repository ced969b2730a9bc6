// Native code for shapes.py.
#define SPIN(name) \
    void name(long rounds) { \
        for (volatile long left = rounds; left; left--) {} \
    }

SPIN(native_a)
SPIN(native_b)

int native_caller(int (*callback)(void)) { return callback() + 1; }
