//! Why there are no folded stacks.

use crate::Unreadable;

/// The limit on the frames of one stack in a text.
pub(crate) const MOST_FRAMES: usize = 100_000;
/// The limit on its bytes.
pub(crate) const LIMIT_MIB: usize = 16;

/// Why there are no folded stacks.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// No line is a sample or a stack.
    #[error(
        "this is not a recording, `perf script` text or folded stacks such as `main;work 12`: \
         line {} is `{}`", .0.line, .0.excerpt
    )]
    NotStacks(Unreadable),
    /// The input is empty, or the filters let nothing through.
    #[error("there are no samples{}", if *.filtered { " that pass the filters; a module or symbol must be where a sample was taken" } else { "" })]
    NoSamples {
        /// Whether a filter was set.
        filtered: bool,
    },
    /// No event, or more than one, answers to the name asked for.
    #[error("`{wanted}` is not one of the sampled events; choose from: {}", .events.join(", "))]
    NoSuchEvent {
        /// The name asked for.
        wanted: String,
        /// The events that have samples.
        events: Vec<String>,
    },
    /// A filter or an event was asked of folded text.
    #[error(
        "folded stacks do not tell events, threads or modules apart; \
         filter the recording or its `perf script` text instead"
    )]
    CannotFilter,
    /// The text would be one long line.
    #[error("its lines end in CR alone; convert them with `tr '\\r' '\\n'`")]
    CarriageReturns,
    /// A folded line ends in a number that is ambiguous, or is no count.
    #[error(
        "line {line} ends in `{text}`, which is not a count; write counts from 0 to 1.8e19 \
         as in 1234.5, with no commas"
    )]
    BadCount {
        /// From 1.
        line: u64,
        /// The number.
        text: String,
    },
    /// The text starts like a comparison, and does not go on as one.
    #[error(
        "line {line} has one count, and the first lines end in two numbers; if those are not \
         before and after, move this line to the top"
    )]
    OneCount {
        /// From 1.
        line: u64,
    },
    /// A stack has more frames than any profiler records.
    #[error(
        "the stack at line {line} has more frames than the limit of {MOST_FRAMES}; \
         check that each stack has a line of its own"
    )]
    TooDeep {
        /// Where it starts, from 1.
        line: u64,
    },
    /// A sample or a line does not end.
    #[error(
        "the stack at line {line} is longer than the limit of {LIMIT_MIB} MiB; \
         check that each stack has a line of its own"
    )]
    TooLong {
        /// Where it starts, from 1.
        line: u64,
    },
}
