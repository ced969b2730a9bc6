//! Turns the lines of one sample into a stack.

use std::ops::Range;

use hashbrown::HashMap;
use tison_profile::{Filter, Unit, core_type_of, without_core_type};

use super::frame::{FrameLine, frame_in_header, starts_with_address, write_key};
use super::header::Header;
use crate::builder::Builder;
use crate::decode::text_of;
use crate::names::{Symbol, UNKNOWN, is_java};
use crate::origin::file_name;
use crate::{Cost, Kind, Measure, Options, ThreadLabel};

/// Addresses are endless, so the lines that are remembered are forgotten at this many bytes.
const CACHE_BYTES: usize = 32 << 20;
/// What remembering a line takes, beside its text.
const ENTRY_BYTES: usize = 64;

/// A line that should be a frame.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub number: u64,
    pub text: &'a [u8],
    /// Whether the source line below it said so.
    pub inlined: bool,
}

/// Most symbols have been seen before, and their lines cost one look-up.
#[derive(Default)]
pub(super) struct Folder {
    /// Ranges of `frames`, by whether the thread is Java's and whether the line is inlined.
    lines: [[HashMap<Vec<u8>, Range<usize>>; 2]; 2],
    frames: Vec<u32>,
    cached_bytes: usize,
    threads: HashMap<Vec<u8>, HashMap<Ids, u32>>,
    key: Vec<u8>,
    stack: Vec<u32>,
}

/// The process and thread ids that a thread's label shows.
type Ids = (Option<i32>, Option<i32>);

impl Folder {
    /// Adds the sample that starts at line `number`.
    pub fn add(&mut self, number: u64, header: &Header, lines: &[Line], builder: &mut Builder) {
        let flat;
        let mut lines = lines;
        if lines.is_empty() {
            flat = frame_in_header(header.rest).map(|text| Line { number, text, inlined: false });
            lines = flat.as_slice();
        }
        if !accepts(builder.options, header, lines) {
            return;
        }
        if self.cached_bytes > CACHE_BYTES {
            *self = Self::default();
        }
        self.stack.clear();
        self.push_thread(header, builder);
        let java = is_java(header.comm);
        for line in lines.iter().rev() {
            self.push_line(line, java, builder);
        }
        let joined = joined_name(header.event, builder.options);
        let name = joined.as_ref().map_or(header.event, String::as_bytes);
        let event = builder.event(name, number, measure(header));
        let weight = header.period.unwrap_or(1).into();
        builder.add(event, &self.stack, Cost { samples: 1, weight, ..Cost::default() });
    }

    fn push_thread(&mut self, header: &Header, builder: &mut Builder) {
        let ids = match builder.options.thread_label {
            ThreadLabel::Name => (None, None),
            ThreadLabel::Pid | ThreadLabel::Tid => (header.pid, header.tid),
        };
        let by_ids = self.threads.entry_ref(header.comm).or_default();
        self.stack.push(*by_ids.entry(ids).or_insert_with(|| {
            builder.thread_frame(
                builder.options.thread_label,
                &String::from_utf8_lossy(header.comm),
                ids.0,
                ids.1,
            )
        }));
    }

    fn push_line(&mut self, line: &Line, java: bool, builder: &mut Builder) {
        let cache = &mut self.lines[usize::from(java)][usize::from(line.inlined)];
        let has_key = !builder.options.addresses && write_key(line.text, &mut self.key);
        let key = if has_key { &self.key } else { line.text };
        if let Some(known) = cache.get(key) {
            match self.frames[known.clone()] {
                [only] => self.stack.push(only),
                ref several => self.stack.extend_from_slice(several),
            }
            return;
        }
        let Some(frame) = parse(line) else {
            builder.skip(line.number, line.text);
            // Without a frame here, its caller would seem to call its callee.
            if starts_with_address(line.text) {
                self.stack.push(builder.frame(UNKNOWN, Kind::Unknown));
            }
            return;
        };
        let [address, name, module] = &[frame.address, frame.symbol, frame.module].map(text_of);
        let start = self.frames.len();
        builder.push_symbol(&Symbol { address, name, module, kind: None }, java, &mut self.frames);
        self.stack.extend_from_slice(&self.frames[start..]);
        cache.insert(key.into(), start..self.frames.len());
        self.cached_bytes += line.text.len() + ENTRY_BYTES;
    }
}

fn parse<'a>(line: &Line<'a>) -> Option<FrameLine<'a>> {
    let frame = FrameLine::parse(line.text)?;
    Some(if line.inlined { FrameLine { module: b"inlined", ..frame } } else { frame })
}

/// On a hybrid CPU, the name of the event on all types of core, unless one type is asked for.
fn joined_name(event: &[u8], options: &Options) -> Option<String> {
    if !event.contains(&b'/') || options.event.as_deref().and_then(core_type_of).is_some() {
        return None;
    }
    without_core_type(str::from_utf8(event).ok()?)
}

fn measure(header: &Header) -> Measure {
    let is_clock =
        header.event.starts_with(b"cpu-clock") || header.event.starts_with(b"task-clock");
    match header.period {
        Some(_) if is_clock => Measure::Periods(Unit::Nanoseconds),
        Some(_) => Measure::Periods(Unit::Events),
        None => Measure::Samples,
    }
}

fn accepts(options: &Options, header: &Header, lines: &[Line]) -> bool {
    let accepts_thread = || {
        // perf prints no process id by default. A main thread's id is that of its process.
        let tid = header.tid.unwrap_or(-1);
        let comm = String::from_utf8_lossy(header.comm);
        options.filter.accepts_thread(header.pid.unwrap_or(tid), tid, &comm)
    };
    (!options.filters_threads() || accepts_thread())
        && (!options.filters_leaves() || accepts_leaf(&options.filter, lines))
}

/// The leaf is the first frame that was not inlined, with those that were inlined into it.
fn accepts_leaf(filter: &Filter, lines: &[Line]) -> bool {
    let mut has_symbol = filter.symbols.is_empty();
    for frame in lines.iter().filter_map(parse) {
        has_symbol |= filter.symbols.iter().any(|wanted| wanted.as_bytes() == frame.symbol);
        if frame.module != b"inlined" {
            let path = String::from_utf8_lossy(frame.module);
            let is_module = |wanted: &String| *wanted == path || wanted == file_name(&path);
            return has_symbol
                && (filter.modules.is_empty() || filter.modules.iter().any(is_module));
        }
    }
    has_symbol && filter.modules.is_empty()
}
