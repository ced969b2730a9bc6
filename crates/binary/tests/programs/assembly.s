# x86-64 as numeric libraries write it: with an empty unwind table, or none.
    .section .note.GNU-stack, "", @progbits
    .text
    .globl traced
    .type traced, @function
traced:
    .cfi_startproc
    sub $24, %rsp
    mov %rbx, 8(%rsp)
    mov %rsp, %rbx
    sub $200, %rsp
    and $-64, %rsp
    call dispatch
    mov %rbx, %rsp
    mov 8(%rsp), %rbx
    add $24, %rsp
    ret
    .cfi_endproc
    .size traced, . - traced

    .type dispatch, @function
dispatch:
    push %rbx
    lea 1f(%rip), %rbx
    jmp *%rbx
1:  call unsized
    pop %rbx
    ret
    .size dispatch, . - dispatch

unsized:
    push %rbp
    mov $2, %ebp
1:  dec %ebp
    jnz 1b
    pop %rbp
    ret
