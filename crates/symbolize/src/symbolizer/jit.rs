//! Names in generated code: from the jitdump file if it knows the address, or else from the map.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tison_binary::jit::{Function, Functions, Miss};
use tison_binary::{Arch, Detail, SourceFrame, demangle};
use tison_profile::{Body, LARGEST_BODY, NoCode, Target, Unnamed};

use super::Name;
use super::source::Environment;
use crate::code::{Guide, outline};
use crate::image::Jit;

/// The map grows while a stream is read. It is read again for a new address, this seldom.
const REREAD_INTERVAL: Duration = Duration::from_millis(100);
const AMBIGUOUS: &str = "[one of several JIT functions]";

pub(super) struct JitNames {
    jit: Arc<Jit>,
    dump: Option<Arc<Functions>>,
    /// Why its jitdump file was not believed.
    refusal: Option<Unnamed>,
    map: Functions,
    map_size: u64,
    next_read: Instant,
    why_not: Unnamed,
}

impl JitNames {
    pub fn new(jit: Arc<Jit>, environment: &Environment) -> Self {
        let next_read = Instant::now();
        let dump = jit.dump(&environment.search);
        let refusal = dump.clone().err().filter(|&why| why != Unnamed::JitUndescribed);
        Self {
            jit,
            dump: dump.ok(),
            refusal,
            map: Functions::default(),
            map_size: 0,
            next_read,
            why_not: Unnamed::JitUndescribed,
        }
    }

    pub fn name(&mut self, address: u64, time: u64, environment: &Environment) -> Name {
        match self.dump.as_ref().map(|dump| dump.at(address, time)) {
            Some(Ok(function)) => return name_of(function, address, environment.detail()),
            Some(Err(Miss::Ambiguous)) => return ambiguous(),
            Some(Err(Miss::Undescribed)) | None => {}
        }
        if Instant::now() >= self.next_read {
            let start = Instant::now();
            match self.jit.read_map(self.map_size, &environment.search) {
                Ok(Some(grown)) => (self.map, self.map_size) = grown,
                Ok(None) => {}
                Err(why) => self.why_not = why,
            }
            self.next_read = Instant::now() + REREAD_INTERVAL.max(start.elapsed() * 10);
        }
        match self.map.at(address, time) {
            Ok(function) => name_of(function, address, environment.detail()),
            Err(Miss::Ambiguous) => ambiguous(),
            Err(Miss::Undescribed) => Name::missing(match self.refusal.unwrap_or(self.why_not) {
                Unnamed::JitUndescribed if self.dump.is_some() || self.map_size > 0 => {
                    Unnamed::JitUncovered
                }
                why => why,
            }),
        }
    }

    pub fn size_of(&self, start: u64, name: &str) -> Option<u64> {
        Some(self.compiled(start, name)?.function.size)
    }

    pub fn body(&self, start: u64, name: &str) -> Result<Body, NoCode> {
        let mut compiled = self.compiled(start, name).ok_or(NoCode::Generated)?;
        let (machine, bytes) = compiled.function.code().ok_or(NoCode::Generated)?;
        if bytes.len() as u64 > LARGEST_BODY {
            return Err(NoCode::TooLarge);
        }
        let arch = Arch::from_elf_machine(machine).ok_or(NoCode::UnknownArchitecture)?;
        Ok(outline(arch, start, start, bytes.to_vec(), &mut compiled))
    }

    /// `None` if `start` held other code as well, since a stored body is known by its start alone.
    fn compiled(&self, start: u64, name: &str) -> Option<Compiled<'_>> {
        let dump = self.dump.as_deref()?;
        let loads = dump.changes(start).into_iter().filter_map(|time| dump.at(start, time).ok());
        let mut loads = loads.filter(|function| function.start == start);
        let function = loads.next().filter(|it| it.code().is_some_and(|it| !it.1.is_empty()))?;
        let has_name = *name_of(function, start, Detail::Symbols).frames[0].name == *name;
        (has_name && loads.all(|other| other.code() == function.code()))
            .then_some(Compiled { dump, function })
    }
}

/// A function in a jitdump file.
struct Compiled<'a> {
    dump: &'a Functions,
    function: &'a Function,
}

impl Guide for Compiled<'_> {
    fn frames(&mut self, address: u64, frames: &mut Vec<SourceFrame>) {
        *frames = name_of(self.function, address, Detail::Lines).frames;
        frames.retain(|frame| frame.file.is_some());
    }

    fn target(&mut self, address: u64) -> Option<Target> {
        let callee = self.dump.at(address, self.function.time).ok()?;
        let name = name_of(callee, address, Detail::Symbols).frames.pop()?.name;
        Some(Target { address, name, offset: address - callee.start, start: Some(callee.start) })
    }
}

fn ambiguous() -> Name {
    Name { unnamed: Some(Unnamed::JitAmbiguous), ..Name::symbol(AMBIGUOUS.into(), 0) }
}

fn name_of(function: &Function, address: u64, detail: Detail) -> Name {
    let (file, line) = function.line(address).filter(|_| detail == Detail::Lines).unzip();
    // Runtimes built on LLVM write mangled names, and perf's agent for Java writes signatures.
    let is_mangled = function.name.starts_with("_Z")
        || function.name.starts_with("_R")
        || (function.name.starts_with('L') && function.name.contains(';'));
    let name = if is_mangled { demangle(&function.name).into() } else { function.name.clone() };
    Name {
        frames: vec![SourceFrame { name, file: file.cloned(), line: line.unwrap_or(0) }],
        symbol_offset: address - function.start,
        ..Name::default()
    }
}
