//! One executable file: identity, debug files, names and unwinding.
