//! Bodies to and from a recording's trailer, or a merged file.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;
use tison_format::trailer::{CodeSection, FunctionCode, PackedCode, SourceText};
use tison_profile::{
    Arch, Body, CodeStore, InlineFrame, LARGEST_BODY, NoCode, Provenance, Span, StoredSource,
    Target,
};

/// Packs bodies of one module, with the sources that their provenance holds. `None` for no body.
pub fn pack(bodies: &[Body]) -> Option<PackedCode> {
    let first = bodies.first()?;
    let mut strings = Strings::default();
    let functions = bodies.iter().map(|body| encode(body, &mut strings)).collect();
    let sources = bodies.iter().flat_map(|body| &body.provenance.sources);
    let sources: BTreeMap<_, _> = sources.map(|source| (&source.path, source)).collect();
    let source = |source: &Arc<StoredSource>| SourceText {
        path: strings.index(&source.path),
        checksum: source.checksum,
        was_newer: source.was_newer,
        text: source.text.clone(),
    };
    let built = first.provenance.built.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let section = CodeSection {
        machine: first.arch.elf_machine(),
        built: built.and_then(|time| time.as_nanos().try_into().ok()),
        functions,
        sources: sources.into_values().map(source).collect(),
        strings: strings.list,
    };
    PackedCode::new(bodies.iter().map(|body| body.offset).collect(), &section).ok()
}

#[derive(Default)]
struct Strings {
    list: Vec<String>,
    indices: HashMap<Arc<str>, u32>,
}

impl Strings {
    fn index(&mut self, text: &Arc<str>) -> u32 {
        *self.indices.entry(Arc::clone(text)).or_insert_with(|| {
            self.list.push(text.to_string());
            self.list.len() as u32 - 1
        })
    }
}

fn encode(body: &Body, strings: &mut Strings) -> FunctionCode {
    let mut code =
        FunctionCode { address: body.address, bytes: body.bytes.clone(), ..Default::default() };
    let mut end = 0;
    for Span { bytes, frames } in &body.spans {
        let gap = (bytes.start > end).then(|| (bytes.start - end, 0));
        for (size, count) in gap.into_iter().chain([(bytes.len(), frames.len())]) {
            code.run_sizes.push(size as u32);
            code.frame_counts.push(count as u32);
        }
        end = bytes.end;
        for frame in frames {
            code.names.push(strings.index(&frame.function));
            code.files.push(frame.file.as_ref().map_or(0, |file| strings.index(file) + 1));
            code.lines.push(frame.line);
        }
    }
    let mut previous = 0;
    for target in &body.targets {
        code.target_steps.push(target.address.wrapping_sub(previous));
        previous = target.address;
        code.target_names.push(strings.index(&target.name));
        code.target_offsets.push(target.offset);
        code.target_starts.push(target.start.map_or(0, |start| start.wrapping_add(1)));
    }
    code
}

/// A store that unpacks `code` when a body is first asked for.
pub fn packed_store(code: &PackedCode) -> Arc<dyn CodeStore> {
    Arc::new(Packed { code: code.clone(), open: OnceLock::new() })
}

#[derive(Debug)]
struct Packed {
    code: PackedCode,
    open: OnceLock<Option<Unpacked>>,
}

impl CodeStore for Packed {
    fn body(&self, start: u64, _name: &str) -> Result<Body, NoCode> {
        let index = self.code.starts.iter().position(|&known| known == start);
        let index = index.ok_or(NoCode::FileMissing)?;
        let open = self.open.get_or_init(|| Unpacked::new(self.code.unpack()?));
        let open = open.as_ref().ok_or(NoCode::Damaged)?;
        let arch = Arch::from_elf_machine(open.machine).ok_or(NoCode::UnknownArchitecture)?;
        let body = open.decode(index).ok_or(NoCode::Damaged)?;
        Ok(Body { arch, offset: start, ..body })
    }

    fn stored_starts(&self) -> Option<&[u64]> {
        Some(&self.code.starts)
    }
}

/// Decoding checks every index and every length.
#[derive(Debug)]
struct Unpacked {
    strings: Vec<Arc<str>>,
    machine: u32,
    built: Option<u64>,
    functions: Vec<FunctionCode>,
    /// By what a frame's file is stored as.
    sources: HashMap<u32, Arc<StoredSource>>,
}

impl Unpacked {
    fn new(
        CodeSection { strings, machine, built, functions, sources }: CodeSection,
    ) -> Option<Self> {
        let strings: Vec<Arc<str>> = strings.into_iter().map(Arc::from).collect();
        let source = |SourceText { path: index, checksum, was_newer, text }| {
            let path = Arc::clone(strings.get(index as usize)?);
            Some((index + 1, Arc::new(StoredSource { path, checksum, was_newer, text })))
        };
        let sources = sources.into_iter().map(source).collect::<Option<_>>()?;
        Some(Self { strings, machine, built, functions, sources })
    }

    fn decode(&self, index: usize) -> Option<Body> {
        let has_sane_size =
            |code: &&FunctionCode| (1..=LARGEST_BODY).contains(&(code.bytes.len() as u64));
        let code = self.functions.get(index).filter(has_sane_size)?;
        code.address.checked_add(code.bytes.len() as u64)?;
        let sources = code.files.iter().filter_map(|file| Some((file, self.sources.get(file)?)));
        let provenance = Provenance {
            is_stored: true,
            built: self.built.map(|time| UNIX_EPOCH + Duration::from_nanos(time)),
            sources: sources.collect::<BTreeMap<_, _>>().into_values().cloned().collect(),
            ..Provenance::default()
        };
        Some(Body {
            address: code.address,
            bytes: code.bytes.clone(),
            spans: self.spans(code)?,
            targets: self.targets(code)?,
            provenance,
            ..Body::default()
        })
    }

    fn string(&self, index: u32) -> Option<Arc<str>> {
        self.strings.get(index as usize).cloned()
    }

    fn spans(&self, code: &FunctionCode) -> Option<Vec<Span>> {
        let mut frames = code.names.iter().zip(&code.files).zip(&code.lines);
        let mut next_frame = || {
            let ((&name, &file), &line) = frames.next()?;
            let file = file.checked_sub(1).and_then(|file| self.string(file));
            Some(InlineFrame { function: self.string(name)?, file, line })
        };
        let mut spans = Vec::new();
        let mut start = 0;
        for (&size, &count) in code.run_sizes.iter().zip(&code.frame_counts) {
            let end =
                Some(start + size as usize).filter(|&end| size > 0 && end <= code.bytes.len())?;
            let frames = (0..count).map(|_| next_frame()).collect::<Option<_>>()?;
            spans.extend((count > 0).then_some(Span { bytes: start..end, frames }));
            start = end;
        }
        Some(spans)
    }

    fn targets(&self, code: &FunctionCode) -> Option<Vec<Target>> {
        let mut address = 0_u64;
        let target = |(index, &step): (usize, &u64)| {
            address = address.checked_add(step)?;
            Some(Target {
                address,
                name: self.string(*code.target_names.get(index)?)?,
                offset: *code.target_offsets.get(index)?,
                start: code.target_starts.get(index)?.checked_sub(1),
            })
        };
        code.target_steps.iter().enumerate().map(target).collect()
    }
}
