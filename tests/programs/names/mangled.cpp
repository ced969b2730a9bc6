#include "spin.h"

namespace geometry {
template <typename T> struct Box {
    __attribute__((always_inline)) void fill(T milliseconds) { SPIN(milliseconds); }
};

__attribute__((noipa)) void area(int milliseconds) { Box<int>().fill(milliseconds); }
}

int main() { geometry::area(100); }
