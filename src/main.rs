//! tison
fn main() {}
