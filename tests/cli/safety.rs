//! What must never be lost or given away.

mod files;
mod launchers;
mod overwritten;
mod signals;
mod text;

use crate::support::{Scratch, TISON};

/// A folder with `split`, and a recording of it in perf.data.
fn recorded() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    scratch.tison(&["record", "-g", "./split", "100"]).success();
    scratch
}

#[test]
fn the_binary_is_position_independent() {
    let header = Scratch::new().run("readelf", &["--file-header", TISON]).success();
    assert!(header.contains("DYN ("), "{header}");
}
