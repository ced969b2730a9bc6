// What a stepped instruction did.
enum kind {
    PLAIN = '.',
    MARK = 'm',  // `xchg %bx,%bx`, which a program puts at the top of the loop to repeat.
    PTWRITE = 'w',
    TAKEN = 't',
    NOT_TAKEN = 'n',
    JUMP = 'j',
    INDIRECT_JUMP = 'J',
    CALL = 'c',
    INDIRECT_CALL = 'C',
    RETURN = 'r',
    SYSCALL = 's',
};
