"""Programs whose true stacks are known. Usage: shapes.py SHAPE SECONDS

It needs libspin.so in the working directory, and prints the share of each part that it times.
"""

import asyncio
import ctypes
import os
import sys
import threading
import time

SPIN = ctypes.CDLL("./libspin.so")
ROUNDS = 40_000
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int)


def repeat():
    end = time.monotonic() + float(sys.argv[2])
    return iter(lambda: time.monotonic() < end, False)


def pure():
    for _ in range(4000):
        pass
    return 0


def in_a():
    SPIN.native_a(ROUNDS)


def in_b():
    SPIN.native_b(ROUNDS)


def turns():
    times = {pure: 0.0, in_a: 0.0, in_b: 0.0}
    first = time.perf_counter()
    for _ in repeat():
        for part in times:
            start = time.perf_counter()
            part()
            times[part] += time.perf_counter() - start
    for part, seconds in times.items():
        print(part.__name__, seconds / (time.perf_counter() - first))


def left_leaf():
    pass


def right_leaf():
    pass


def left():
    left_leaf()


def right():
    right_leaf()


def quick():
    for _ in repeat():
        for _ in range(1000):
            left()
            right()


def rest():
    time.sleep(0.0003)


def bursts():
    for _ in repeat():
        for _ in range(8):
            in_a()
        rest()


def thread_a():
    for _ in repeat():
        in_a()


def thread_b():
    for _ in repeat():
        in_b()
        pure()


def threads():
    for target in [thread_a, thread_b] * 4:
        threading.Thread(target=target).start()


async def step(part):
    part()
    await asyncio.sleep(0)


async def task_a():
    for _ in repeat():
        await step(in_a)


async def task_b():
    for _ in repeat():
        await step(in_b)


async def both():
    await asyncio.gather(task_a(), task_b())


def coroutines():
    asyncio.run(both())


def produce():
    for _ in range(9):
        yield pure()


def generators():
    for _ in repeat():
        sum(produce())


def callbacks():
    callback = CALLBACK(pure)
    for _ in repeat():
        SPIN.native_caller(callback)


def descend(depth):
    if depth > 1:
        return descend(depth - 1)
    for _ in repeat():
        in_a()


def deep():
    descend(900)


def replaced():
    """Each function is freed before the next takes its place."""
    for number, _ in enumerate(repeat()):
        letter = "ab"[number % 2]
        names = {"SPIN": SPIN}
        exec(
            compile(f"def made_{letter}(): SPIN.native_{letter}(400_000)", "shapes.py", "exec"),
            names,
        )
        names.pop(f"made_{letter}")()


def forked():
    child = os.fork()
    (thread_a if child else thread_b)()
    if child:
        os.wait()


globals()[sys.argv[1]]()
