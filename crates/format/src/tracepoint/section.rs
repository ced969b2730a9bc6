//! The layout of `TRACING_DATA`, which is that of the start of a trace-cmd file.

use bytes::BufMut;

use super::Machine;
use crate::{ByteOrder, Cursor, Malformed};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
/// perf takes the size of the kernel's `long` from `commit`.
const HEADER_PAGE: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
    \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
    \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
    \tfield: char data;\toffset:16;\tsize:4080;\tsigned:0;\n";

#[derive(Default)]
pub(super) struct Section<'a> {
    /// A system's name, and the text of a `format` file.
    pub formats: Vec<(&'a [u8], &'a [u8])>,
    pub machine: Machine,
}

impl<'a> Section<'a> {
    /// All that comes before any damage.
    pub fn parse(bytes: &'a [u8]) -> Self {
        let mut section = Self::default();
        if let Some(rest) = bytes.strip_prefix(MAGIC) {
            let _ = section.fill(rest);
        }
        section
    }

    fn fill(&mut self, bytes: &'a [u8]) -> Result<(), Malformed> {
        let mut cursor = Cursor::new(bytes, ByteOrder::Little);
        let _version = cursor.terminated();
        let traits = cursor.take(2)?;
        cursor.order = if traits[0] == 0 { ByteOrder::Little } else { ByteOrder::Big };
        self.machine.order = cursor.order;
        let _page_size = cursor.u32()?;
        let _label = cursor.terminated();
        let header_page = sized(&mut cursor)?;
        let _label = cursor.terminated();
        let _header_event = sized(&mut cursor)?;

        // The stated size is the recorder's, which may be a 32-bit program on a 64-bit kernel.
        let header_page = String::from_utf8_lossy(header_page);
        let commit = header_page.lines().find(|line| line.contains(" commit;"));
        let is_narrow = commit.map_or(traits[1] == 4, |line| line.contains("size:4;"));
        self.machine.long_size = if is_narrow { 4 } else { 8 };

        self.add_system(b"ftrace", &mut cursor)?;
        for _ in 0..cursor.u32()? {
            self.add_system(cursor.terminated(), &mut cursor)?;
        }
        let _kallsyms = cursor.u32().and_then(|size| cursor.take(size.into()))?;
        let strings = cursor.u32().and_then(|size| cursor.take(size.into()))?;
        self.machine.strings =
            String::from_utf8_lossy(strings).lines().filter_map(constant).collect();
        Ok(())
    }

    fn add_system(&mut self, system: &'a [u8], cursor: &mut Cursor<'a>) -> Result<(), Malformed> {
        const LONGEST_NAME: usize = 255;
        for _ in 0..cursor.u32()? {
            self.formats.push((&system[..system.len().min(LONGEST_NAME)], sized(cursor)?));
        }
        Ok(())
    }
}

fn sized<'a>(cursor: &mut Cursor<'a>) -> Result<&'a [u8], Malformed> {
    cursor.u64().and_then(|size| cursor.take(size))
}

/// A line of `printk_formats`: `0xffffffff82a1b2c3 : "text"`.
fn constant(line: &str) -> Option<(u64, String)> {
    let (address, text) = line.strip_prefix("0x")?.split_once(" : \"")?;
    let text = text.strip_suffix('"')?;
    Some((u64::from_str_radix(address, 16).ok()?, text.trim_end_matches("\\n").into()))
}

pub(super) fn encode(formats: &[(&str, &str)], printk_formats: &str) -> Vec<u8> {
    let put_sized = |out: &mut Vec<u8>, text: &str| {
        out.put_u64_le(text.len() as u64);
        out.put_slice(text.as_bytes());
    };
    let is_big_endian = 0;
    let long_size = 8;
    let page_size = 4096;
    let mut out = [MAGIC, b"0.6\0", &[is_big_endian, long_size]].concat();
    out.put_u32_le(page_size);
    for (label, text) in [("header_page\0", HEADER_PAGE), ("header_event\0", "")] {
        out.put_slice(label.as_bytes());
        put_sized(&mut out, text);
    }
    let mut formats = formats.to_vec();
    formats.sort_unstable();
    formats.dedup();
    let systems = formats.chunk_by(|one, other| one.0 == other.0);
    let ftrace_formats = 0;
    let kallsyms_size = 0;
    let command_lines = "";
    out.put_u32_le(ftrace_formats);
    out.put_u32_le(systems.clone().count() as u32);
    for system in systems {
        out.put_slice(system[0].0.as_bytes());
        out.put_u8(0);
        out.put_u32_le(system.len() as u32);
        system.iter().for_each(|(_, text)| put_sized(&mut out, text));
    }
    out.put_u32_le(kallsyms_size);
    out.put_u32_le(printk_formats.len() as u32);
    out.put_slice(printk_formats.as_bytes());
    put_sized(&mut out, command_lines);
    out
}
