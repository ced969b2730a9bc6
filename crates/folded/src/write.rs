//! Writes folded text.

use std::io::{self, Write};

use rayon::prelude::*;

use crate::{Folded, Measure, Stack};

impl Folded {
    /// Writes a line for each distinct list of names, sorted by its bytes.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut stacks: Vec<_> = self.stacks.iter().collect();
        stacks.par_sort_by(|a, b| {
            let shared = a.shared_depth(b);
            self.bytes_from(a, shared).cmp(self.bytes_from(b, shared))
        });
        let mut line = Vec::new();
        // Frames of different kinds can have one name.
        for same in stacks.chunk_by(|a, b| {
            let shared = a.shared_depth(b);
            self.names(&a.frames[shared..]).eq(self.names(&b.frames[shared..]))
        }) {
            let mut cost = same[0].cost;
            same[1..].iter().for_each(|stack| cost += stack.cost);
            line.clear();
            for name in self.names(&same[0].frames) {
                line.extend_from_slice(name.as_bytes());
                line.push(b';');
            }
            line.pop();
            if self.measure == Measure::Comparison {
                write!(line, " {}", cost.before)?;
            }
            writeln!(line, " {}", cost.weight)?;
            out.write_all(&line)?;
        }
        Ok(())
    }

    fn names(&self, frames: &[u32]) -> impl Iterator<Item = &str> {
        frames.iter().map(|&frame| self.frames[frame as usize].name.as_str())
    }

    /// The text of a stack from a depth on, with a separator before each name.
    fn bytes_from(&self, stack: &Stack, depth: usize) -> impl Iterator<Item = u8> {
        self.names(&stack.frames[depth..])
            .flat_map(|name| std::iter::once(b';').chain(name.bytes()))
    }
}

impl Stack {
    fn shared_depth(&self, other: &Self) -> usize {
        self.frames.iter().zip(&other.frames).take_while(|(a, b)| a == b).count()
    }
}
