//! Where the kernel and its modules lie. Nothing is added where addresses are hidden from us.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use tison_format::{CpuMode, FileIdentity, Mmap, build_id_in_notes};
use tison_proc::KernelSymbol;

use super::Records;

pub(super) fn describe(records: &mut Records) {
    let mut add = |path: &str, (start, length): (u64, u64), file_offset, notes: &str| {
        let build_id = fs::read(notes).ok().and_then(|notes| build_id_in_notes(&notes));
        records.add_mmap(&Mmap {
            mode: CpuMode::Kernel,
            pid: -1,
            start,
            length,
            file_offset,
            identity: build_id.map_or(FileIdentity::None, FileIdentity::BuildId),
            protection: (libc::PROT_READ | libc::PROT_EXEC) as u32,
            path: path.as_bytes(),
            ..Mmap::default()
        });
    };
    let Ok(kallsyms) = File::open("/proc/kallsyms") else { return };
    let iomem = fs::read_to_string("/proc/iomem").unwrap_or_default();
    if let Some((symbol, start, end)) = text_range(BufReader::new(kallsyms), code_size(&iomem)) {
        // The symbol's address, given as the offset, lets a reader undo address randomization.
        add(
            &format!("[kernel.kallsyms]{symbol}"),
            (start, end - start),
            start,
            "/sys/kernel/notes",
        );
    }
    let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
    for (name, range) in module_ranges(&modules) {
        add(
            &format!("[{name}]"),
            range,
            0,
            &format!("/sys/module/{name}/notes/.note.gnu.build-id"),
        );
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim().trim_start_matches("0x"), 16).ok()
}

/// The size of the kernel's code, which /proc/iomem shows only to root.
fn code_size(iomem: &str) -> Option<u64> {
    let range = iomem.lines().find_map(|line| line.strip_suffix(" : Kernel code"))?;
    let (first, last) = range.split_once('-')?;
    hex(last)?.checked_sub(hex(first)?).filter(|&span| span > 0).map(|span| span + 1)
}

/// The symbol at which the kernel's code starts, its address, and the end. The kernel takes 50 ms
/// to print its symbols as far as `_etext`, which a known `size` saves.
fn text_range(kallsyms: impl BufRead, size: Option<u64>) -> Option<(&'static str, u64, u64)> {
    let mut text = None;
    let mut stext = None;
    for line in kallsyms.lines().map_while(Result::ok) {
        let KernelSymbol { address, name, .. } = KernelSymbol::parse(&line)?;
        match name {
            "_text" => text = Some(address),
            "_stext" => stext = Some(address),
            _ => {}
        }
        let end = match stext {
            Some(0) => return None,
            Some(stext) if address > stext => size.map(|size| stext.saturating_add(size)),
            _ => None,
        };
        if let Some(end) = end.or((name == "_etext").then_some(address)) {
            let (symbol, start) = text.map(|text| ("_text", text)).or(Some("_stext").zip(stext))?;
            return (start < end).then_some((symbol, start, end));
        }
    }
    None
}

/// Each module's start and length. The size that the kernel gives includes data that lies
/// elsewhere, so a module ends at the next one at the latest.
fn module_ranges(modules: &str) -> Vec<(&str, (u64, u64))> {
    let parsed = modules.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        let name = fields.next()?;
        let size = fields.next()?.parse::<u64>().ok()?;
        Some((name, (hex(fields.nth(3)?).filter(|&start| start != 0)?, size)))
    });
    let mut modules: Vec<_> = parsed.collect();
    modules.sort_by_key(|&(_, range)| range);
    let mut next_start = u64::MAX;
    for (_, (start, length)) in modules.iter_mut().rev() {
        *length = (*length).min(next_start - *start);
        next_start = *start;
    }
    modules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_ends_at_etext_or_after_its_known_size() {
        let symbols = &b"1000 T _stext\n1000 T _text\n1010 t first\n5000 T _etext\n"[..];
        assert_eq!(text_range(symbols, None), Some(("_text", 0x1000, 0x5000)));
        let size = code_size("  00100000-00102fff : Kernel code\n");
        assert_eq!(text_range(symbols, size), Some(("_text", 0x1000, 0x4000)));
        let without_text = &b"1000 T _stext\n5000 D _etext\n"[..];
        assert_eq!(text_range(without_text, None), Some(("_stext", 0x1000, 0x5000)));
    }

    #[test]
    fn hidden_addresses_give_no_mapping() {
        assert_eq!(code_size("  00000000-00000000 : Kernel code\n"), None);
        assert_eq!(text_range(&b"0000 T _stext\n0000 T _etext\n"[..], None), None);
        assert_eq!(module_ranges("ext4 8192 1 - Live 0x0000000000000000\n"), []);
    }

    #[test]
    fn modules_do_not_overlap() {
        let modules = "b 4096 0 - Live 0x3000 (O)\na 16384 1 b, Live 0x1000\n";
        assert_eq!(module_ranges(modules), [("a", (0x1000, 0x2000)), ("b", (0x3000, 0x1000))]);
    }
}
