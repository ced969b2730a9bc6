//! A profile as tables, text and flame graphs.

pub mod flamegraph;
pub mod quality;
pub mod report;
