"""Reads the clock in a loop for two seconds, and prints how much longer its gaps made that."""

import time

SHORTEST_GAP = 15_000


def main() -> None:
    running = 0
    interrupted = 0
    last = time.perf_counter_ns()
    while running < 2_000_000_000:
        gap = time.perf_counter_ns() - last
        last += gap
        if gap < SHORTEST_GAP:
            running += gap
        else:
            interrupted += gap
    print(interrupted / running)


main()
