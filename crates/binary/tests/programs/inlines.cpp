// Every kind of scope that an inlined function can be declared in.
#define INLINE inline __attribute__((always_inline))
volatile int sink;

namespace geometry {
template <typename T> struct Box {
    INLINE void store(T value) { __asm__ volatile("nop; .globl hot; hot: nop; nop"); }
};
namespace {
INLINE void hidden(int value) { Box<int>().store(value); sink = 1; }
}
static INLINE void local(int value) { hidden(value); sink = 2; }

__attribute__((noipa)) void area(int value) {
    auto step = [&]() __attribute__((always_inline)) { local(value); sink = 3; };
    step();
    sink = 4;
}
}

int main(int count, char **) { geometry::area(count); }
