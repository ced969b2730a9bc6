// A whole program of exactly 400,000,005 instructions.
    .globl _start
_start:
    movz x0, #(200000000 >> 16), lsl #16
    movk x0, #(200000000 & 0xffff)
1:  subs x0, x0, #1
    b.ne 1b
    mov x0, #0
    mov x8, #93 // exit
    svc #0
