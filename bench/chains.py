"""Generates programs in which each function has exactly one possible chain of callers."""

import platform
import random
from dataclasses import dataclass

CHAINS = 24
# The flags for each file of C. The last is built as a shared library, and so called through a PLT.
UNITS = {
    "tables": "",
    "pointers": "-fno-omit-frame-pointer -fno-asynchronous-unwind-tables",
    "bare": "-fno-asynchronous-unwind-tables",
    "library": "-fPIC",
}
FRAMES = {
    "small": "char local[24];",
    "page": "char local[3000];",
    "variable": "char *local = alloca(40 + (sink & 64));",
    "aligned": "_Alignas(128) char local[128];",
    "untouched": "char local[20 << 10];",
    "large": "char local[200 << 10];",
}
# Machine code before and after a call, for x86-64. Only the first has a frame pointer.
JIT_FRAMES = [
    ("55 48 89 e5 48 83 ec 20", "c9 c3"),
    ("48 83 ec 18", "48 83 c4 18 c3"),
    ("55 48 83 ec 20", "48 83 c4 20 5d c3"),
    ("55 48 89 c5", "5d c3"),
]
# mov $200, %ecx; 1: dec %ecx; jnz 1b
JIT_LOOP = "b9 c8 00 00 00 ff c9 75 fc"

HEADER = """#define _GNU_SOURCE
#include <alloca.h>
#include <signal.h>
#define APART __attribute__((noipa))
#define KEEP(local) __asm__ volatile("" : : "r"(local) : "memory")
#define SPIN(count) for (volatile int step = 0; step < count; step++)
extern volatile long sink;
"""

DRIVER = r"""
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

volatile long sink;
static double budget;
static FILE *map;

static double used(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

APART void nap(void) { poll(0, 0, 1); sink++; }

APART void *drive(void *first) {
    stack_t alternate = {.ss_sp = malloc(4 << 20), .ss_size = 4 << 20};
    sigaltstack(&alternate, 0);
    for (long turn = (long)first; used(CLOCK_PROCESS_CPUTIME_ID) < budget; turn++) {
        double end = used(CLOCK_THREAD_CPUTIME_ID) + 0.0004;
        while (used(CLOCK_THREAD_CPUTIME_ID) < end)
            for (int call = 0; call < 8; call++) (*heads[turn % CHAINS])();
        if (turn % 3 == 0) nap();
    }
    return 0;
}

// `code` calls the address that follows its first two bytes of 48 b8, if there is a callee.
static void (*generate(const char *name, const char *code, int size, void (*callee)(void)))(void) {
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    char *page = mmap(0, 4096, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, size);
    if (callee) memcpy((char *)memmem(page, size, "\x48\xb8", 2) + 2, &callee, 8);
    fprintf(map, "%lx %x %s\n", (long)page, size, name);
    return (void (*)(void))page;
}

static void handle(int signal, void (*handler)(void), int flags) {
    struct sigaction action = {.sa_handler = (void (*)(int))handler, .sa_flags = flags};
    sigaction(signal, &action, 0);
}

int main(int argc, char **argv) {
    char path[64];
    budget = atof(argv[1]);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    puts(path);
    map = fopen(path, "w");
    SETUP
    fclose(map);
    pthread_t threads[5];
    for (long index = 0; index < 5; index++)
        pthread_create(&threads[index], 0, drive, (void *)(index * 5));
    drive(0);
    for (int index = 0; index < 5; index++) pthread_join(threads[index], 0);
}
"""


@dataclass
class Function:
    name: str
    # A key of UNITS, or "assembly", or "jit".
    unit: str
    frame: str
    # How it reaches the next: "direct", "pointer", "tail", "signal", "alternate" or "leaf".
    call: str
    # How often it is on the stack when it makes that call.
    depth: int
    spins: int

    def is_provable(self) -> bool:
        """Whether tables and one copy of the stack always lead through it."""
        fits = self.frame not in {"large", "untouched"} and self.depth < 100
        return self.unit in {"tables", "library"} and fits and self.call != "alternate"


def chains_for(seed: int) -> list[list[Function]]:
    dice = random.Random(seed)
    return [chain_for(dice, number) for number in range(CHAINS)]


def chain_for(dice: random.Random, number: int) -> list[Function]:
    is_plain = number % 3 == 0
    units = ["tables", "library"] if is_plain else list(UNITS)
    if not is_plain and platform.machine() == "x86_64":
        units += ["assembly", "jit"]
    frames = ["small", "small", "page", "variable", "aligned"]
    if not is_plain:
        frames += ["small", "small", "small", "untouched", "large"]
    calls = ["direct", "direct", "pointer", "tail", "signal" if is_plain else "alternate"]
    # Without work in the functions, most samples are in prologues and epilogues.
    spins = dice.choice([0, 20, 300])

    length = dice.randint(2, 6)
    chain = []
    for position in range(length):
        unit = dice.choice(units)
        is_c = unit in UNITS
        call = dice.choice(calls) if is_c else "pointer"
        if call in {"signal", "alternate"}:
            # A chain has one signal.
            calls.pop()
        if position == length - 1:
            call = "leaf"
        frame = dice.choice(frames) if is_c and call != "tail" else "small"
        depth = 1
        if is_c and frame == "small" and call != "tail" and dice.random() < 0.2:
            depth = dice.choice([3, 20] if is_plain else [20, 1500])
        chain.append(Function(f"chain{number}_{position}", unit, frame, call, depth, spins))
    return chain


def c_function(function: Function, callee: Function | None, signal: str) -> str:
    name = function.name
    if callee is None:
        onward = ""
    elif function.call in {"signal", "alternate"}:
        onward = f"raise({signal});"
    elif function.call == "pointer" or callee.unit == "jit":
        onward = f"to_{callee.name}();"
    else:
        onward = f"{callee.name}();"
    if function.call == "tail":
        return f"APART void {name}(void) {{ SPIN({function.spins}); {onward} }}\n"
    if function.depth > 1:
        onward = (
            'static __thread int depth __attribute__((tls_model("initial-exec")));'
            f" if (++depth < {function.depth}) {name}(); else {{ {onward} }} depth--;"
        )
    spins = function.spins // function.depth
    body = f"{FRAMES[function.frame]} KEEP(local); SPIN({spins}); {onward} KEEP(local);"
    return f"APART void {name}(void) {{ {body} }}\n"


def assembly_function(dice: random.Random, function: Function, callee: Function | None) -> str:
    """It has no unwind table, or one that leaves out its frame. rbp is no frame pointer in it."""
    name = function.name
    size = dice.choice([24, 56, 120])
    start, end = dice.choice([("", ""), (".cfi_startproc", ".cfi_endproc")])
    call = f"call *to_{callee.name}(%rip)" if callee else ""
    return f"""
    .globl {name}; .type {name}, @function
{name}: {start}
    push %rbp; push %rbx; sub ${size}, %rsp; lea 8(%rsp), %rbp
    mov ${function.spins + 1}, %ebx
1:  dec %ebx; jnz 1b
    {call}
    add ${size}, %rsp; pop %rbx; pop %rbp; ret
    {end}
    .size {name}, . - {name}
"""


def jit_function(dice: random.Random, function: Function, callee: Function | None) -> str:
    before, after = dice.choice(JIT_FRAMES)
    call = "48 b8" + " 00" * 8 + " ff d0" if callee else ""
    code = " ".join([before, JIT_LOOP, call, after]).split()
    text = "".join(f"\\x{byte}" for byte in code)
    target = f"to_{callee.name}" if callee else "0"
    return f'to_{function.name} = generate("{function.name}", "{text}", {len(code)}, {target});\n'


def sources(seed: int, chains: list[list[Function]]) -> dict[str, str]:
    """The text of each file, by its name."""
    dice = random.Random(seed)
    header = HEADER
    units = dict.fromkeys(UNITS, "")
    assembly = '.section .note.GNU-stack, "", @progbits\n.text\n'
    pointers = ""
    setup = ""
    for number, chain in enumerate(chains):
        signal = f"SIGRTMIN + {number}"
        callee = None
        # From the leaf, since JIT code holds the address of its callee.
        for function in reversed(chain):
            name = function.name
            header += f"void {name}(void); extern void (*volatile to_{name})(void);\n"
            address = "0" if function.unit == "jit" else name
            pointers += f"void (*volatile to_{name})(void) = {address};\n"
            if function.unit == "jit":
                setup += jit_function(dice, function, callee)
            elif function.unit == "assembly":
                assembly += assembly_function(dice, function, callee)
            else:
                units[function.unit] += c_function(function, callee, signal)
            if callee and function.call in {"signal", "alternate"}:
                flags = "SA_ONSTACK" if function.call == "alternate" else "0"
                setup += f"handle({signal}, to_{callee.name}, {flags});\n"
            callee = function

    heads = ", ".join(f"&to_{chain[0].name}" for chain in chains)
    table = f"#define CHAINS {len(chains)}\nvoid (*volatile *heads[])(void) = {{{heads}}};\n"
    files = {f"{unit}.c": header + text for unit, text in units.items()}
    files["driver.c"] = header + pointers + table + DRIVER.replace("SETUP", setup)
    files["assembly.s"] = assembly
    return files


def build_commands() -> list[str]:
    objects = [f"gcc -O2 {flags} -c {unit}.c" for unit, flags in UNITS.items()]
    return objects + [
        "gcc -shared library.o -o libchains.so",
        "gcc -O2 -pthread -rdynamic driver.c tables.o pointers.o bare.o assembly.s"
        " -L. -lchains -Wl,-rpath,'$ORIGIN' -o chains",
    ]
