//! The sections that `-I` adds to the header: CPUs, NUMA nodes, caches and memory.

use tison_format::{Cursor, Header, Malformed, features, range_list};

use super::text::{set_bits, string};

type Writer = fn(&Header, &mut Cursor, &mut String) -> Result<(), Malformed>;

/// `None` for a feature that is not one of these.
pub(crate) fn writer(feature: u8) -> Option<Writer> {
    Some(match feature {
        features::CPU_TOPOLOGY => write_cpus,
        features::NUMA_TOPOLOGY => write_nodes,
        features::CACHE => write_caches,
        features::MEM_TOPOLOGY => write_memory,
        _ => return None,
    })
}

/// The section has grown twice: by each CPU's core and socket, and then by its die.
fn write_cpus(header: &Header, section: &mut Cursor, out: &mut String) -> Result<(), Malformed> {
    let sockets = section.list(string)?;
    let threads = section.list(string)?;
    let counts = header.features.get(features::NRCPUS);
    let count = counts.and_then(|counts| Cursor::new(counts, header.order).u32().ok()).unwrap_or(0);
    let places: Result<Vec<_>, Malformed> =
        (0..count).map(|_| Ok((section.i32()?, section.i32()?))).collect();
    let dies = section.list(string).unwrap_or_default();
    for (label, lists) in [("sockets", &sockets), ("dies", &dies), ("threads", &threads)] {
        lists.iter().for_each(|list| put!(out, "# sibling {label:7} : {list}\n"));
    }
    let Ok(places) = places else {
        out.push_str("# Core ID and Socket ID information is not available\n");
        return Ok(());
    };
    for (cpu, (core, socket)) in places.into_iter().enumerate() {
        put!(out, "# CPU {cpu}: Core ID {core}, ");
        if !dies.is_empty() {
            put!(out, "Die ID {}, ", section.i32()?);
        }
        put!(out, "Socket ID {socket}\n");
    }
    Ok(())
}

fn write_nodes(_: &Header, section: &mut Cursor, out: &mut String) -> Result<(), Malformed> {
    for _ in 0..section.u32()? {
        let node = section.u32()?;
        let total = section.u64()?;
        let free = section.u64()?;
        put!(out, "# node{node} meminfo  : total = {total} kB, free = {free} kB\n");
        put!(out, "# node{node} cpu list : {}\n", string(section)?);
    }
    Ok(())
}

fn write_caches(_: &Header, section: &mut Cursor, out: &mut String) -> Result<(), Malformed> {
    let _version = section.u32()?;
    out.push_str("# CPU cache info:\n");
    for _ in 0..section.u32()? {
        let level = section.u32()?;
        let _geometry = section.take(12)?;
        let kind = string(section)?;
        let size = string(section)?;
        put!(out, "#  L{level} {kind:15} {size:>8} [{}]\n", string(section)?);
    }
    Ok(())
}

fn write_memory(_: &Header, section: &mut Cursor, out: &mut String) -> Result<(), Malformed> {
    let _version = section.u64()?;
    let block_size = section.u64()?;
    let count = section.u64()?;
    put!(out, "# memory nodes (nr {count}, block size {block_size:#x}):\n");
    for _ in 0..count {
        let node = section.u64()?;
        let _size = section.u64()?;
        let bits = section.u64()?;
        let words = section.words(bits.div_ceil(64))?;
        let blocks_of = |(index, word): (usize, u64)| set_bits(word).map(move |it| index * 64 + it);
        let blocks = || words.iter().enumerate().flat_map(blocks_of);
        let size = super::text::size(block_size.saturating_mul(blocks().count() as u64));
        put!(out, "#  {node:3} [{size}]: {}\n", range_list(blocks()));
    }
    Ok(())
}
