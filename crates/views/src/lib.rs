//! A profile as tables, text and flame graphs.

mod aligned;
pub mod balance;
pub mod diff;
pub mod flamegraph;
mod markup;
mod numbers;
pub mod quality;
pub mod report;
