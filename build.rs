//! Links the binary at a fixed address.
//!
//! Relocating the disassemblers' and the other tables at each start would copy a hundred pages,
//! which is a fifth of what `tison stat true` takes. Libraries, heap and stack still move.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A static build chooses with `-C relocation-model`.
    let features = std::env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    if !features.split(',').any(|feature| feature == "crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
