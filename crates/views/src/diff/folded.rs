//! The text of difffolded.pl: a stack, its count before, and its count after.

use std::io::{self, Write};

use tison_compare::Comparison;
use tison_profile::printable;

/// Writes a line for each stack of either side. The comparison must have its tree.
pub fn write_folded(comparison: &Comparison, out: &mut impl Write) -> io::Result<()> {
    let tree = &comparison.tree;
    let names: Vec<_> =
        tree.frames.iter().map(|it| printable(&it.name).replace(';', ":")).collect();
    // Means of periods lose nothing as whole numbers, but means of small counts would.
    let scale =
        if comparison.before.unit == Some(tison_profile::Unit::Nanoseconds) { 1.0 } else { 1e6 };
    for (frames, amounts) in &tree.stacks {
        let [before, after] = amounts.map(|it| (it * scale).round() / scale);
        if before + after > 0.0 {
            let path: Vec<_> = frames.iter().map(|&frame| names[frame as usize].as_str()).collect();
            writeln!(out, "{} {before} {after}", path.join(";"))?;
        }
    }
    Ok(())
}
