//! Events and metrics on made-up machines.

mod grammar;
mod machine;
mod metrics;
mod tables;
