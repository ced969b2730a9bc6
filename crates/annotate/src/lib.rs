//! A function's instructions and source lines, with their shares.
