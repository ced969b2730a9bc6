//! Machine code as instructions, for x86-64 and arm64.
