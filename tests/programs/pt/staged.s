# Code for traces that are written by hand. It never runs, and is linked as a program and as a kernel.
.macro function name, body:vararg
    .globl \name
    .type \name, @function
\name:
    .irp instruction, \body
    \instruction
    .endr
    .size \name, . - \name
.endm

function _text,    "call serve", "sysretq"
function serve,    "nop", "ret"
function irq,      "nop", "iretq"
function idle,     "call wait"
function other,    "call wait", "ud2"
function wait,     "jmp *%rax"

function _start,   "call *%rax"
function after,    "nop", "ret"
function asker,    "call ask", "call after", "jmp *%rax"
function ask,      "syscall", "ret"
function trapper,  "int $0x80", "call after", "jmp *%rax"
function transact, "call begin", "call serve"
function begin,    "xbegin 1f", "ret", "1: call after", "jmp *%rax"

.balign 4096
