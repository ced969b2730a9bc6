//! `jit-PID.dump`: a header, then records that each start with a type, a size and a time.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::jit::{Function, Line, UnwindTable};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: usize = 40;
const PREFIX_SIZE: usize = 16;
const LINE_START_SIZE: usize = 16;
const MOST_PADDING: usize = 8;
/// The times are the processor's own counter.
const FLAG_ARCH_TIMESTAMP: u64 = 1;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const CODE_DEBUG_INFO: u32 = 2;
const CODE_UNWINDING_INFO: u32 = 4;
/// perf turns each function into an ELF file with the code at this offset, and does not allow for
/// it in the line table. So V8 and others add it to the addresses of their lines.
const PERF_TEXT_OFFSET: u64 = 0x40;

#[derive(Clone, Copy)]
struct Cursor<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, size: usize) -> Option<Self> {
        Some(Self { rest: self.rest.split_off(..size)?, ..*self })
    }

    fn u32(&mut self) -> Option<u32> {
        let bytes = *self.take(4)?.rest.first_chunk()?;
        Some(if self.is_big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    fn u64(&mut self) -> Option<u64> {
        let first = u64::from(self.u32()?);
        let second = u64::from(self.u32()?);
        Some(if self.is_big_endian { first << 32 | second } else { second << 32 | first })
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.rest.iter().position(|&byte| byte == 0)?;
        Some(&self.take(length + 1)?.rest[..length])
    }

    /// The offset and the number with which the entry for a line begins.
    fn line_start(&mut self, start: u64) -> Option<(u64, u32)> {
        let address = self.u64()?;
        let number = self.u32()?;
        let _column = self.u32()?;
        Some((u32::try_from(address.checked_sub(start)?).ok()?.into(), number))
    }

    /// The next record's type, time and body.
    fn record(&mut self) -> Option<(u32, u64, Self)> {
        let kind = self.u32()?;
        let size = self.u32()?;
        let time = self.u64()?;
        Some((kind, time, self.take((size as usize).checked_sub(PREFIX_SIZE)?)?))
    }
}

pub(crate) fn parse(bytes: &[u8], keeps_times: bool) -> Option<Vec<Function>> {
    let mut file = Cursor { rest: bytes, is_big_endian: bytes.starts_with(&MAGIC.to_be_bytes()) };
    let mut header = file.take(HEADER_SIZE)?;
    let magic = header.u32()?;
    let _version = header.u32()?;
    let size = header.u32()?;
    let machine = header.u32()?;
    let _pid_and_time = header.take(16)?;
    let keeps_times = keeps_times && header.u64()? & FLAG_ARCH_TIMESTAMP == 0;
    file.take((size as usize).checked_sub(HEADER_SIZE).filter(|_| magic == MAGIC)?)?;

    let mut dump = Dump { machine, keeps_times, ..Dump::default() };
    while let Some((kind, time, body)) = file.record() {
        let time = if keeps_times { time } else { 0 };
        match kind {
            CODE_LOAD => dump.load(time, body),
            CODE_MOVE => dump.relocate(time, body),
            CODE_DEBUG_INFO => dump.note_lines(body),
            CODE_UNWINDING_INFO => dump.note_unwinding(body),
            _ => None,
        };
    }
    Some(dump.functions)
}

#[derive(Default)]
struct Dump {
    machine: u32,
    keeps_times: bool,
    functions: Vec<Function>,
    /// Positions in `functions`, by the runtime's own index.
    by_index: HashMap<u64, usize>,
    /// Lines come before their code. They wait here under its address.
    lines: HashMap<u64, Vec<Line>>,
    files: HashSet<Arc<str>>,
    /// That of the next function.
    eh_frame: Vec<u8>,
}

impl Dump {
    fn settled(&self, time: u64) -> u64 {
        if self.keeps_times { time } else { u64::MAX }
    }

    fn load(&mut self, time: u64, mut body: Cursor) -> Option<()> {
        let _pid_and_tid = body.u64()?;
        let _vma = body.u64()?;
        let start = body.u64()?;
        let size = body.u64()?;
        let index = body.u64()?;
        let name: Arc<str> = String::from_utf8_lossy(body.string()?).into();
        let code = body.take(size as usize).map(|code| (self.machine, code.rest.into()));
        let mut lines = self.lines.remove(&start).unwrap_or_default();
        if lines.iter().all(|line| line.file.is_empty()) {
            match script_of(&name).map(|script| self.file(script)) {
                Some(file) => lines.iter_mut().for_each(|line| line.file = Arc::clone(&file)),
                None => lines.clear(),
            }
        }
        lines.sort_by_key(|line| line.offset);
        if lines.first().is_some_and(|first| first.offset >= PERF_TEXT_OFFSET) {
            lines.iter_mut().for_each(|line| line.offset -= PERF_TEXT_OFFSET);
        }
        self.by_index.insert(index, self.functions.len());
        let settled = self.settled(time);
        let lines = lines.into();
        let eh_frame = std::mem::take(&mut self.eh_frame);
        let unwind_table = UnwindTable::new(self.machine, start, size, &eh_frame);
        let function = Function { start, size, time, settled, name, lines, code, unwind_table };
        self.functions.push(function);
        Some(())
    }

    fn relocate(&mut self, time: u64, mut body: Cursor) -> Option<()> {
        let _pid_and_tid = body.u64()?;
        let _vma = body.u64()?;
        let _from = body.u64()?;
        let start = body.u64()?;
        let size = body.u64()?;
        let index = body.u64()?;
        let mut moved = self.functions[*self.by_index.get(&index)?].clone();
        moved.unwind_table.iter_mut().for_each(|table| table.start = start);
        self.functions.push(Function { start, size, time, settled: self.settled(time), ..moved });
        Some(())
    }

    /// The table's index follows it, and is not needed.
    fn note_unwinding(&mut self, mut body: Cursor) -> Option<()> {
        let size = body.u64()?;
        let index_size = body.u64()?;
        let _mapped_size = body.u64()?;
        self.eh_frame = body.take(size.checked_sub(index_size)? as usize)?.rest.into();
        Some(())
    }

    fn note_lines(&mut self, mut body: Cursor) -> Option<()> {
        let start = body.u64()?;
        let count = body.u64()?;
        let lines =
            self.sound_lines(body, start, count).or_else(|| garbled_lines(body, start, count));
        self.lines.insert(start, lines?);
        Some(())
    }

    fn sound_lines(&mut self, mut body: Cursor, start: u64, count: u64) -> Option<Vec<Line>> {
        let mut lines: Vec<Line> = Vec::new();
        for _ in 0..count {
            let (offset, number) = body.line_start(start)?;
            let file = match (body.string()?, lines.last()) {
                ([0xff], Some(previous)) => Arc::clone(&previous.file),
                (name, _) => self.file(
                    str::from_utf8(name).ok().filter(|name| !name.contains(char::is_control))?,
                ),
            };
            lines.push(Line { offset, file, number });
        }
        (body.rest.len() <= MOST_PADDING).then_some(lines)
    }

    fn file(&mut self, name: &str) -> Arc<str> {
        let file = self.files.get(name).cloned().unwrap_or_else(|| name.into());
        self.files.insert(Arc::clone(&file));
        file
    }
}

/// node 20 writes other bytes, zeros among them, in place of each file's name. If they are the same
/// in every entry then there is one file, the function's own. These lines leave its name empty.
fn garbled_lines(body: Cursor, start: u64, count: u64) -> Option<Vec<Line>> {
    let size = body.rest.len();
    let count = usize::try_from(count).ok()?;
    let file = Arc::<str>::default();
    let with_entry_size = |entry_size: usize| {
        let (mut body, first_name) = (body, body.rest.get(LINE_START_SIZE..entry_size)?);
        let line = |_| {
            let mut entry = body.take(entry_size)?;
            let (offset, number) = entry.line_start(start)?;
            (entry.rest == first_name).then(|| Line { offset, file: Arc::clone(&file), number })
        };
        (0..count).map(line).collect()
    };
    (size.saturating_sub(MOST_PADDING).checked_div(count)?..=size / count).find_map(with_entry_size)
}

/// The path in one of V8's names, such as `JS:*crunch /srv/app.js:1:16`.
fn script_of(name: &str) -> Option<&str> {
    let place = name.strip_prefix("JS:")?;
    // Both the function's name and the path can hold spaces.
    let start = [" /", " file:", " node:"].into_iter().find_map(|mark| place.find(mark));
    let place = &place[start? + 1..];
    place.rsplitn(3, ':').nth(2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jit::Functions;

    fn record(kind: u32, time: u64, words: &[u64], tail: &[u8]) -> Vec<u8> {
        let size = (PREFIX_SIZE + 8 * words.len() + tail.len()) as u64;
        let words = [&[size << 32 | u64::from(kind), time], words].concat();
        words.into_iter().flat_map(u64::to_le_bytes).chain(tail.iter().copied()).collect()
    }

    fn dump() -> Vec<u8> {
        let header = [1 << 32 | u64::from(MAGIC), 40, 0, 0, 0].map(u64::to_le_bytes).concat();
        let line = |address: u64, number: u64, file: &[u8]| {
            [&address.to_le_bytes(), &number.to_le_bytes(), file].concat()
        };
        let lines = [line(0x1000, 7, b"a.js\0"), line(0x1010, 9, b"\xff\0")].concat();
        [
            header,
            record(CODE_DEBUG_INFO, 10, &[0x1000, 2], &lines),
            record(CODE_LOAD, 10, &[0, 0x1000, 0x1000, 0x20, 1], b"first\0"),
            record(9, 15, &[1], b"unknown"),
            record(CODE_MOVE, 20, &[0, 0x2000, 0x1000, 0x2000, 0x20, 1], b""),
            record(CODE_LOAD, 30, &[0, 0x1000, 0x1000, 0x20, 2], b"second\0"),
        ]
        .concat()
    }

    #[test]
    fn names_and_lines_follow_loads_and_moves() {
        let functions = Functions::from_jitdump(&dump(), true).unwrap();
        let name = |address, time| functions.at(address, time).ok().map(|it| &*it.name);
        let names = [name(0x1008, 9), name(0x1008, 29), name(0x1008, 30), name(0x2008, 20)];
        assert_eq!(names, [None, Some("first"), Some("second"), Some("first")]);
        assert_eq!(functions.changes(0x1008), [10, 30]);
        let line = |address, time| functions.at(address, time).unwrap().line(address);
        let file = &Arc::from("a.js");
        assert_eq!([line(0x100f, 10), line(0x2010, 20)], [Some((file, 7)), Some((file, 9))]);
        assert_eq!(line(0x1000, 30), None);
    }

    #[test]
    fn garbled_file_names_give_way_to_the_function_s_script() {
        let line_of = |second_name: &[u8]| {
            let entry = |address: u64, number: u64, name: &[u8]| {
                [&address.to_le_bytes(), &number.to_le_bytes(), name].concat()
            };
            let lines = [entry(0x3040, 1, b"\x91\0\x03\0"), entry(0x3050, 2, second_name)].concat();
            let load = record(
                CODE_LOAD,
                40,
                &[0, 0x3000, 0x3000, 0x20, 3],
                b"JS:*get x /my dir/a.js:1:16\0",
            );
            let bytes = [dump(), record(CODE_DEBUG_INFO, 40, &[0x3000, 2], &lines), load].concat();
            let function = parse(&bytes, true).unwrap().pop().unwrap();
            function.line(0x3010).map(|(file, line)| format!("{file}:{line}"))
        };
        assert_eq!(line_of(b"\x91\0\x03\0").as_deref(), Some("/my dir/a.js:2"));
        assert_eq!(line_of(b"\x92\0\x03\0"), None);
    }

    #[test]
    fn without_a_shared_clock_replaced_code_has_no_name() {
        let functions = Functions::from_jitdump(&dump(), false).unwrap();
        assert_eq!(functions.at(0x1008, 0), Err(crate::jit::Miss::Ambiguous));
        assert_eq!(&*functions.at(0x2008, 0).unwrap().name, "first");
    }

    #[test]
    fn a_file_that_is_still_being_written_gives_its_whole_records() {
        let bytes = dump();
        let counts = (0..=bytes.len()).map(|size| parse(&bytes[..size], true).map(|it| it.len()));
        let mut counts: Vec<_> = counts.collect();
        counts.dedup();
        assert_eq!(counts, [None, Some(0), Some(1), Some(2), Some(3)]);
    }
}
