//! The running kernel: counters, rings, the child and /proc.
