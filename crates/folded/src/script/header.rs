//! The line that opens a sample: `comm pid/tid [cpu] time: period event: rest`.
//!
//! Any field may be missing, and the thread's name may hold anything. So the line is read outwards
//! from the first word that can only be a time or an event.

use crate::count::integer;

/// The fields of a sample's first line.
#[derive(Default)]
pub(super) struct Header<'a> {
    pub comm: &'a [u8],
    pub pid: Option<i32>,
    /// A lone number is the thread's id.
    pub tid: Option<i32>,
    pub has_time: bool,
    pub period: Option<u64>,
    /// Empty when it is not given.
    pub event: &'a [u8],
    /// A tracepoint's arguments, or the address and symbol of a sample without a stack.
    pub rest: &'a [u8],
}

/// perf pads a period to 10 columns after a space, and an id to 7 at most.
const PERIOD_COLUMNS: usize = 11;
/// The fields up to the time or the event fit in this many bytes.
const REACH: usize = 512;

impl<'a> Header<'a> {
    /// Parses a line that has a time, or a number and then an event.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut splits = memchr::memchr_iter(b':', &line[..line.len().min(REACH)])
            .filter(|&colon| line.get(colon + 1).is_none_or(u8::is_ascii_whitespace))
            .map(|colon| (last_word(&line[..colon]), &line[colon + 1..]));
        match splits.clone().find(|((_, word), _)| is_time(word)) {
            Some(((thread, _), rest)) => Some(Self::with_time(thread, rest)),
            None => splits.find_map(|((start, event), rest)| Self::with_event(start, event, rest)),
        }
    }

    /// Parses a line that has neither time nor event. Only the frames below it show that it is one.
    pub fn bare(line: &'a [u8]) -> Self {
        let (start, word) = last_word(line);
        let is_padded = line.len() - start.len() >= PERIOD_COLUMNS;
        let thread = Self::thread(start);
        let follows_thread = thread.pid.is_some() || is_cpu(last_word(start).1);
        match integer(word) {
            Some(period) if is_padded || follows_thread => Self { period: Some(period), ..thread },
            _ => Self::thread(line),
        }
    }

    fn with_time(thread: &'a [u8], mut rest: &'a [u8]) -> Self {
        let mut header = Self { has_time: true, ..Self::thread(thread) };
        let (word, after) = first_word(rest);
        // Without an event, the number may be an address, which is padded further.
        if (rest.len() - after.len() <= PERIOD_COLUMNS + 4 || first_word(after).0.ends_with(b":"))
            && let Some(period) = integer(word)
        {
            header.period = Some(period);
            rest = after;
        }
        let (word, after) = first_word(rest);
        if let Some(event) = word.strip_suffix(b":").filter(|_| !word.starts_with(b"PERF_RECORD_"))
        {
            header.event = event;
            rest = after;
        }
        Self { rest, ..header }
    }

    fn with_event(start: &'a [u8], event: &'a [u8], rest: &'a [u8]) -> Option<Self> {
        let header = Self { event, rest, ..Self::bare(start) };
        // `comm event:` alone would match any label, so it must end the line and be one word.
        let is_alone = rest.is_empty() && !header.comm.is_empty() && !header.comm.contains(&b' ');
        let is_header = header.tid.is_some() || header.period.is_some() || is_alone;
        (is_header && !event.is_empty()).then_some(header)
    }

    /// Parses `comm pid/tid [cpu] misc`.
    fn thread(text: &'a [u8]) -> Self {
        let mut comm = text.trim_ascii_end();
        let (start, word) = last_word(comm);
        let previous = last_word(start).1;
        if word.iter().all(|letter| b"KUHGgMESp".contains(letter))
            && (is_cpu(previous) || ids(previous).is_some())
        {
            comm = start;
        }
        let (start, word) = last_word(comm);
        if is_cpu(word) {
            comm = start;
        }
        let (start, word) = last_word(comm);
        match ids(word) {
            Some((pid, tid)) => {
                Self { comm: start.trim_ascii(), pid, tid: Some(tid), ..Self::default() }
            }
            None => Self { comm: comm.trim_ascii(), ..Self::default() },
        }
    }

    /// Whether the line shows a record that is no sample, as `--show-mmap-events` prints.
    pub fn is_side_band(&self) -> bool {
        self.rest.trim_ascii_start().starts_with(b"PERF_RECORD_")
            || self.event.starts_with(b"PERF_RECORD_")
    }
}

/// The first word, and all that follows it.
pub(super) fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()))
}

/// All up to the space before the last word, and that word.
fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let start = text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
    (text[..start].trim_ascii_end(), &text[start..])
}

fn is_time(word: &[u8]) -> bool {
    let point = word.iter().position(|&byte| byte == b'.');
    point.is_some_and(|point| is_number(&word[..point]) && is_number(&word[point + 1..]))
}

fn is_number(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(u8::is_ascii_digit)
}

fn is_cpu(word: &[u8]) -> bool {
    matches!(word, [b'[', number @ .., b']'] if number.len() >= 3 && id(number).is_some())
}

fn id(word: &[u8]) -> Option<i32> {
    match word {
        b"-1" | b"-01" => Some(-1),
        _ => integer(word)?.try_into().ok(),
    }
}

fn ids(word: &[u8]) -> Option<(Option<i32>, i32)> {
    match word.iter().position(|&byte| byte == b'/') {
        Some(slash) => Some((Some(id(&word[..slash])?), id(&word[slash + 1..])?)),
        None => Some((None, id(word)?)),
    }
}
