//! From a function's bytes to a body: its lines are looked up at each instruction, and its names at
//! each address that one refers to.

use std::ops::Range;

use tison_binary::{Arch, SourceFrame};
use tison_profile::{Body, InlineFrame, Span, Target};

/// What is known about the code of a module, by the addresses that a listing shows.
pub(crate) trait Guide {
    /// Replaces `frames` with those of an instruction, innermost first.
    fn frames(&mut self, _address: u64, frames: &mut Vec<SourceFrame>) {
        frames.clear();
    }

    fn target(&mut self, address: u64) -> Option<Target>;
}

/// The body of `bytes`, which are shown at `address` and were sampled at `offset`.
pub(crate) fn outline(
    arch: Arch,
    address: u64,
    offset: u64,
    bytes: Vec<u8>,
    guide: &mut impl Guide,
) -> Body {
    let mut spans = Vec::<Span>::new();
    let mut referred = Vec::new();
    let mut frames = Vec::new();
    let mut previous = Vec::new();
    for step in tison_disasm::steps(arch, &bytes, address) {
        let start = step.address.wrapping_sub(address) as usize;
        let end = start + usize::from(step.length);
        guide.frames(step.address, &mut frames);
        match spans.last_mut() {
            _ if frames.is_empty() => {}
            Some(last) if frames == previous => last.bytes.end = end,
            _ => spans.push(span(start..end, &frames)),
        }
        std::mem::swap(&mut frames, &mut previous);
        referred.extend(step.flow.target().into_iter().chain(step.reference));
    }
    referred.retain(|target| target.wrapping_sub(address) >= bytes.len() as u64);
    referred.sort_unstable();
    referred.dedup();
    let targets = referred.into_iter().filter_map(|target| guide.target(target)).collect();
    Body { arch, address, offset, bytes, spans, targets, ..Body::default() }
}

fn span(bytes: Range<usize>, frames: &[SourceFrame]) -> Span {
    let frame = |SourceFrame { name, file, line }| InlineFrame { function: name, file, line };
    Span { bytes, frames: frames.iter().cloned().map(frame).collect() }
}
