//! The reader, on recordings made up byte by byte.

mod build;
mod compressed;
mod damage;
mod dialects;
mod round_trip;
mod tracepoints;
mod traces;
