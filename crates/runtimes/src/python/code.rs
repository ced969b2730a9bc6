//! Code objects: a function's name, its file and its lines.
//!
//! A freed object's address is soon another's. So what was decoded is used again only if the bytes
//! that it came from are still the same, which one system call shows for a whole stack.

use std::sync::Arc;

use foldhash::HashMap;
use tison_format::{Runtime, RuntimeFunction};

use super::layout::Layout;
use super::lines::Lines;
use crate::cached::Cached;

/// In characters. Together they fit the 4,096 bytes that perf allows a path.
const LONGEST_NAME: u64 = 256;
const LONGEST_PATH: u64 = 700;
const LARGEST_TABLE: u64 = 1 << 20;
const COMPARED_OF_TABLE: usize = 256;
const MOST_BYTES: usize = 8 << 20;

/// Bytes with their addresses.
type Evidence = Vec<(u64, Vec<u8>)>;

pub(super) struct Code {
    pub function: Arc<RuntimeFunction<'static>>,
    pub first_line: u32,
    pub lines: Lines,
    evidence: Evidence,
}

/// Those of one process, by address.
#[derive(Default)]
pub(super) struct Codes {
    known: HashMap<u64, Code>,
    bytes: usize,
}

impl Codes {
    /// Makes sure that [`Self::get`] is right for `addresses`.
    pub fn refresh(
        &mut self,
        mut addresses: Vec<u64>,
        layout: &Layout,
        memory: &mut Cached,
    ) -> Option<()> {
        if self.bytes > MOST_BYTES {
            *self = Self::default();
        }
        addresses.sort_unstable();
        addresses.dedup();
        let evidence = addresses
            .iter()
            .filter_map(|address| self.known.get(address))
            .flat_map(|it| &it.evidence);
        let ranges: Vec<_> = evidence.map(|(address, bytes)| (*address, bytes.len())).collect();
        let mut present = vec![0; ranges.iter().map(|range| range.1).sum()];
        let length = memory.memory.gather(&ranges, &mut present);
        let mut rest = &present[..length];
        for address in addresses {
            let evidence = self.known.get(&address).map(|code| &code.evidence);
            let mut is_same = evidence.is_some();
            for (_, bytes) in evidence.into_iter().flatten() {
                is_same &= rest.starts_with(bytes);
                rest = rest.get(bytes.len()..).unwrap_or_default();
            }
            if !is_same {
                let code =
                    Code::read(address, layout, memory).filter(|_| self.bytes < 2 * MOST_BYTES)?;
                self.bytes += code.lines.size()
                    + code.evidence.iter().map(|it| 2 * it.1.len()).sum::<usize>();
                self.known.insert(address, code);
            }
        }
        Some(())
    }

    pub fn get(&self, address: u64) -> Option<&Code> {
        self.known.get(&address)
    }
}

impl Code {
    fn read(address: u64, layout: &Layout, memory: &mut Cached) -> Option<Self> {
        let its_type = memory.word(address, layout.type_of)?;
        let type_name = memory.word(its_type, layout.type_name)?;
        if memory.bytes(type_name, 5)? != b"code\0" {
            return None;
        }
        // None of the fields between these two ever changes.
        let start = address.checked_add(layout.first_line)?;
        let length = (layout.lines + 8).checked_sub(layout.first_line).filter(|&it| it < 256)?;
        let mut evidence = vec![(start, memory.bytes(start, length as usize)?)];
        let mut string = |field, longest| {
            let string = memory.word(address, field)?;
            read_string(string, longest, layout, memory, &mut evidence)
        };
        let name = string(layout.name, LONGEST_NAME)?;
        let file = string(layout.file, LONGEST_PATH)?;

        let first_line = memory.int(address, layout.first_line)?;
        let table = memory.word(address, layout.lines)?;
        let length = memory.word(table, layout.bytes_length)?.min(LARGEST_TABLE) as usize;
        let start = table.checked_add(layout.bytes_data)?;
        let table = memory.bytes(start, length)?;
        evidence.push((start, table[..length.min(COMPARED_OF_TABLE)].to_vec()));
        let function =
            RuntimeFunction { runtime: Runtime::Python, name: name.into(), file: file.into() };
        Some(Self {
            function: Arc::new(function),
            first_line: first_line.try_into().unwrap_or(0),
            lines: Lines::decode(layout.encoding, &table, first_line),
            evidence,
        })
    }
}

/// At most `longest` characters of the `str` at `address`.
fn read_string(
    address: u64,
    longest: u64,
    layout: &Layout,
    memory: &mut Cached,
    evidence: &mut Evidence,
) -> Option<String> {
    const COMPACT: i32 = 8;
    const ASCII: i32 = 16;
    let state = memory.int(address, layout.string_state)? >> layout.string_kind;
    let width =
        Some(state as usize & 7).filter(|it| [1, 2, 4].contains(it) && state & COMPACT != 0)?;
    let data = if state & ASCII != 0 { layout.ascii_data } else { layout.other_data };
    let skipped = data.checked_sub(layout.string_length).filter(|&it| it < 256)? as usize;
    let length = memory.word(address, layout.string_length)?.min(longest) as usize;
    let start = address.checked_add(layout.string_length)?;
    let bytes = memory.bytes(start, skipped + length * width)?;
    let character = |unit: &[u8]| {
        let number = unit.iter().rfold(0, |number: u32, &byte| number << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    let text = bytes[skipped..].chunks(width).map(character).collect();
    evidence.push((start, bytes));
    Some(text)
}
