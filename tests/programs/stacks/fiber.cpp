// The only caller of `spin` is `in_fiber`, on a stack that Boost.Context made.
#include <boost/context/fiber.hpp>
#include <ctime>

using boost::context::fiber;

extern "C" __attribute__((noipa)) void spin() {
    for (volatile long step = 0; step < 1000000; step = step + 1);
}

extern "C" __attribute__((noipa)) void in_fiber(fiber &back) {
    while (clock() < CLOCKS_PER_SEC / 5) {
        spin();
        back = std::move(back).resume();
    }
}

int main() {
    fiber task{[](fiber &&back) { return in_fiber(back), std::move(back); }};
    while (task) task = std::move(task).resume();
}
