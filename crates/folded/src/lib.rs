//! Folded stacks, from perf script text, folded text or a profile.
