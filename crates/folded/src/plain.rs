//! Parses folded text: `root;caller;leaf COUNT`, or `root;leaf BEFORE AFTER`.

use memchr::{memchr_iter, memrchr};

use crate::builder::Builder;
use crate::chunks::Chunk;
use crate::decode::text_of;
use crate::error::MOST_FRAMES;
use crate::names::kind_of_name;
use crate::{Cost, Count, Error, Measure};

/// The end of the last whole line.
pub(crate) fn boundary(text: &[u8]) -> usize {
    memrchr(b'\n', text).map_or(0, |end| end + 1)
}

/// A name can end in a number, so a text is a comparison only if all its first lines look like one.
pub(crate) fn measure<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Measure {
    let mut stacks = lines.filter(|line| !is_comment(line)).filter_map(split_count).peekable();
    if stacks.peek().is_some() && stacks.all(|(stack, _)| split_count(stack).is_some()) {
        Measure::Comparison
    } else {
        Measure::Counts
    }
}

/// A thread's name can start with `#` too.
fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"#") && (line.starts_with(b"# ") || !line.contains(&b';'))
}

/// The count that ends a line, and what comes before it.
pub(crate) fn split_count(line: &[u8]) -> Option<(&[u8], Count)> {
    let space = line.iter().rposition(u8::is_ascii_whitespace)?;
    let count = Count::parse(&line[space + 1..])?;
    let stack = line[..space].trim_ascii_end();
    // A symbol that perf printed as nothing is folded to one space.
    let stack = if stack.ends_with(b";") { &line[..space] } else { stack };
    (!stack.is_empty()).then_some((stack, count))
}

pub(crate) fn parse(measure: Measure, chunk: &Chunk, builder: &mut Builder) -> Result<(), Error> {
    let mut stack = Vec::new();
    // Where each frame's text ends. Sorted lines share most frames with the line before.
    let mut ends: Vec<usize> = Vec::new();
    let mut previous: &[u8] = b"";
    for (number, line) in chunk.lines() {
        let line = line.trim_ascii_start();
        if line.is_empty() || is_comment(line) {
            continue;
        }
        let Some((text, cost)) = split(line, measure) else {
            // To leave out a stack that has a count would make every share wrong.
            if let Some(word) = misspelled_count(line, measure) {
                return Err(Error::BadCount { line: number, text: text_of(word).into_owned() });
            }
            if split_count(line).is_some() {
                return Err(Error::OneCount { line: number });
            }
            builder.skip(number, line);
            continue;
        };
        let shared = shared_length(previous, text);
        ends.truncate(ends.partition_point(|&end| end + 1 < shared));
        stack.truncate(ends.len());
        let resume = ends.last().map_or(0, |end| end + 1);
        let mut start = resume;
        for end in memchr_iter(b';', &text[resume..]).map(|at| resume + at).chain([text.len()]) {
            if !is_in_array_type(&text[start..end], &text[end..]) {
                stack.push(frame(&text[start..end], builder));
                ends.push(end);
                start = end + 1;
            }
            if stack.len() > MOST_FRAMES {
                return Err(Error::TooDeep { line: number });
            }
        }
        previous = text;
        let event = builder.event(b"", number, measure);
        builder.add(event, &stack, cost);
    }
    Ok(())
}

/// What stands in the place of a stack's count and looks like a number, such as `1,234` or `-5`.
fn misspelled_count(line: &[u8], measure: Measure) -> Option<&[u8]> {
    let line = match split_count(line) {
        Some((rest, _)) if measure == Measure::Comparison => rest,
        _ => line,
    };
    let space = line.iter().rposition(u8::is_ascii_whitespace)?;
    let word = &line[space + 1..];
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.,_'eE".contains(byte);
    let is_number = word.len() <= 64 && word.iter().all(is_numeric);
    let is_stack = line.contains(&b';') || !line[..space].trim_ascii_end().contains(&b' ');
    (is_stack && is_number && word.iter().any(u8::is_ascii_digit)).then_some(word)
}

fn split(line: &[u8], measure: Measure) -> Option<(&[u8], Cost)> {
    let (mut text, weight) = split_count(line)?;
    let mut before = Count::ZERO;
    if measure == Measure::Comparison {
        (text, before) = split_count(text)?;
    }
    Some((text, Cost { samples: 0, weight, before }))
}

fn frame(text: &[u8], builder: &mut Builder) -> u32 {
    builder.frame_named(text).unwrap_or_else(|| {
        let mut name = text_of(text);
        if text.contains(&b';') {
            name = name.replace(';', ":").into();
        }
        builder.frame(&name, kind_of_name(&name))
    })
}

/// Whether the `;` between the two is the one in Rust's `[u8; 4]`, which some tools leave as it is.
fn is_in_array_type(before: &[u8], after: &[u8]) -> bool {
    // Only the end of the name is searched, so that a hostile line takes linear time.
    let near = &before[before.len().saturating_sub(4096)..];
    after.starts_with(b"; ") && memchr_iter(b'[', near).count() > memchr_iter(b']', near).count()
}

fn shared_length(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0);
    let whole = blocks.take_while(|(a, b)| a == b).count() * 16;
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}
