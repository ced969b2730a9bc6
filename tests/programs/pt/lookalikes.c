// Jumps and returns that look like those of another kind. The argument chooses one.
#include <setjmp.h>
#include <ucontext.h>

#define APART __attribute__((noipa))

static volatile int sink;
static ucontext_t main_context, other_context;
static jmp_buf *innermost;

APART void leaf(void) { sink += 1; }

// Both coroutines return from swapcontext to one place, and only the second calls leaf.
APART void yield(ucontext_t *from, ucontext_t *to, int works) {
    swapcontext(from, to);
    if (works)
        leaf();
    sink++;
}

APART void coroutine(void) {
    for (;;)
        yield(&other_context, &main_context, 1);
}

APART void take_turns(void) {
    static char stack[65536];
    getcontext(&other_context);
    other_context.uc_stack = (stack_t){stack, 0, sizeof stack};
    makecontext(&other_context, coroutine, 0);
    for (int turn = 0; turn < 3; turn++)
        yield(&main_context, &other_context, 0);
}

// The array's end loads the stack pointer just before a computed jump.
APART void dispatch(int depth) {
    static void *targets[] = {&&even, &&odd};
    if (depth) {
        dispatch(depth - 1);
        sink++;
        return;
    }
    {
        char array[sink + 9];
        __asm__ volatile("" ::"r"(array) : "memory");
    }
    goto *targets[sink & 1];
even:
    sink += 2;
odd:
    leaf();
    sink++;
}

APART __attribute__((cold, noreturn)) void fail(void) { longjmp(*innermost, 1); }

// The call of fail lies in recover.cold.
APART void recover(int depth) {
    jmp_buf here;
    innermost = &here;
    if (setjmp(here))
        leaf();
    else if (depth)
        recover(depth - 1);
    else if (sink >= 0)
        fail();
    sink++;
}

APART __attribute__((function_return("thunk"))) void through_thunk(void) { sink++; }

int main(int count, char **arguments) {
    switch (arguments[count - 1][0]) {
    case 'y':
        take_turns();
        break;
    case 'd':
        dispatch(1);
        break;
    case 'r':
        recover(arguments[count - 1][1] - '0');
        break;
    default:
        through_thunk();
        leaf();
    }
    sink++;
}
