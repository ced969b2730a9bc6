//! Hand-made traces with known answers, and random ones that must do no harm.

mod flow;
mod gaps;
mod packets;
mod random;
mod support;
mod time;
