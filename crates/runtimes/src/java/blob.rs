//! Pieces of generated code: compiled methods and stubs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use tison_format::{Runtime, RuntimeFunction};

use super::layout::Parts;
use super::method::Methods;
use super::vm::Vm;
use super::x86::{Extent, after_prologue, within_epilogue};
use crate::cached::Cached;

const PC_DESC_SIZE: u64 = 16;
const MOST_INLINED: usize = 64;
const MOST_BLOBS: usize = 50_000;
const MOST_SITES: usize = 4096;
const LONGEST_PROLOGUE: u64 = 64;
const LONGEST_EPILOGUE: u64 = 24;

/// Functions with their lines, innermost first.
pub(super) type Scopes = Vec<(Arc<RuntimeFunction<'static>>, u32)>;

pub(super) struct Blob {
    /// The method, or else the stub's name.
    pub function: Arc<RuntimeFunction<'static>>,
    /// In bytes, with the return address. 0 if it is not fixed.
    pub frame_size: u64,
    /// Where the prologue ends.
    frame_complete: u64,
    pub compiled: Option<Compiled>,
    code: Range<u64>,
    /// By return address. They are empty where no call comes before it.
    sites: HashMap<u64, Scopes>,
    /// By the address at which it was interrupted.
    extents: HashMap<u64, Option<Extent>>,
    /// What tells it from a later blob at its address.
    identity: [u64; 3],
    /// The last round in which that was checked.
    round: u64,
}

pub(super) struct Compiled {
    /// Where prologues start: for a call, and for taking over from the interpreter.
    entries: [u64; 2],
    /// Its code from here on is stubs, which have no frames.
    stubs: u64,
    /// A frame that is to be deoptimised returns to one of these...
    pub deopt_handlers: [u64; 2],
    /// ...and has its true return address at this offset.
    pub original_pc: u64,
    pcs: Range<u64>,
    scopes: u64,
    metadata: u64,
}

impl Compiled {
    fn read(blob: u64, code: u64, vm: &Vm, memory: &mut Cached) -> Option<Self> {
        let layout = &vm.layout;
        let mut at = |field: super::layout::Field, base: u64| {
            Some(base.wrapping_add(field.read(blob, memory)?))
        };
        let stubs = at(layout.stubs, blob)?;
        let original_pc = at(layout.original_pc, 0)?;
        let osr_entry = at(layout.osr_entry, 0)?;
        Some(match layout.parts {
            Parts::Inside {
                verified_entry,
                deopt_handlers: [first, second],
                scopes,
                metadata,
                pcs_end,
                ..
            } => Self {
                entries: [at(verified_entry, 0)?, osr_entry],
                stubs,
                deopt_handlers: [at(first, 0)?, at(second, 0)?],
                original_pc,
                pcs: at(layout.pcs, blob)?..at(pcs_end, blob)?,
                scopes: at(scopes, 0)?,
                metadata: at(metadata, blob)?,
            },
            Parts::Outside {
                verified_entry,
                deopt_handlers: [first, second],
                scopes,
                metadata,
                mutable,
                immutable,
                ..
            } => {
                let mutable = at(mutable, 0)?;
                let immutable = at(immutable, 0)?;
                let scopes = at(scopes, immutable)?;
                Self {
                    entries: [at(verified_entry, code)?, osr_entry],
                    stubs,
                    deopt_handlers: [at(first, blob)?, at(second, blob)?],
                    original_pc,
                    pcs: at(layout.pcs, immutable)?..scopes,
                    scopes,
                    metadata: at(metadata, mutable)?,
                }
            }
        })
    }

    /// Where the scopes of the place `offset` into its code are described, if the compiler has said.
    fn scope_at(&self, offset: u64, memory: &mut Cached) -> Option<u32> {
        let mut entries = 0..self.pcs.end.checked_sub(self.pcs.start)? / PC_DESC_SIZE;
        while !entries.is_empty() {
            let middle = entries.start.midpoint(entries.end);
            let entry = self.pcs.start + middle * PC_DESC_SIZE;
            match i64::from(memory.int(entry, 0)?).cmp(&offset.cast_signed()) {
                std::cmp::Ordering::Less => entries.start = middle + 1,
                std::cmp::Ordering::Greater => entries.end = middle,
                std::cmp::Ordering::Equal => {
                    return memory.int(entry, 4)?.try_into().ok().filter(|&it| it != 0);
                }
            }
        }
        None
    }

    fn scopes(
        &self,
        mut offset: u32,
        round: u64,
        methods: &mut Methods,
        vm: &Vm,
        memory: &mut Cached,
    ) -> Option<Scopes> {
        let mut scopes = Scopes::new();
        while offset != 0 && scopes.len() < MOST_INLINED {
            let bytes = memory.bytes(self.scopes.wrapping_add(offset.into()), 15)?;
            let bytes = &mut bytes.as_slice();
            offset = vm.number(bytes)?;
            let method =
                memory.word(self.metadata, 8 * u64::from(vm.number(bytes)?.checked_sub(1)?))?;
            let method = methods.get(method, round, vm, memory)?;
            // The index counts from -1, which stands for taking the method's monitor.
            scopes.push((
                Arc::clone(&method.function),
                method.line_at(vm.number(bytes)?.saturating_sub(1)),
            ));
        }
        (offset == 0).then_some(scopes)
    }
}

impl Blob {
    fn identity(address: u64, vm: &Vm, memory: &mut Cached) -> Option<[u64; 3]> {
        let layout = &vm.layout;
        // In a stub the last is just some bytes that stay the same.
        let [name, size, id] = [layout.blob_name, layout.blob_size, layout.compile_id]
            .map(|it| it.read(address, memory));
        Some([name?, size?, id?])
    }

    fn read(
        address: u64,
        identity: [u64; 3],
        round: u64,
        methods: &mut Methods,
        vm: &Vm,
        memory: &mut Cached,
    ) -> Option<Self> {
        let layout = &vm.layout;
        let name = memory.text_at(address, layout.blob_name.offset)?;
        let start = match layout.parts {
            Parts::Inside { code, .. } => code.read(address, memory)?,
            Parts::Outside { code, .. } => address.wrapping_add(code.read(address, memory)?),
        };
        let (function, compiled) = if name.ends_with("nmethod") {
            let method = layout.method.read(address, memory)?;
            let function = Arc::clone(&methods.get(method, round, vm, memory)?.function);
            (function, Some(Compiled::read(address, start, vm, memory)?))
        } else {
            (stub(&name), None)
        };
        let complete = layout.frame_complete.read(address, memory)?;
        Some(Self {
            function,
            frame_size: Some(layout.frame_size.read(address, memory)?)
                .filter(|&it| it < 1 << 20)
                .unwrap_or(0)
                * 8,
            // It is negative if the frame is never sure to be complete.
            frame_complete: start.saturating_add(complete),
            compiled,
            code: start..address.wrapping_add(identity[1]),
            sites: HashMap::default(),
            extents: HashMap::default(),
            identity,
            round,
        })
    }

    /// That of its frame, which has a fixed size, when it is interrupted at `pc`.
    pub fn extent(&mut self, pc: u64, memory: &mut Cached) -> Option<Extent> {
        if self.extents.len() >= MOST_SITES {
            self.extents.clear();
        }
        let extent = self.extents.get(&pc).copied().unwrap_or_else(|| self.find_extent(pc, memory));
        *self.extents.entry(pc).or_insert(extent)
    }

    fn find_extent(&self, pc: u64, memory: &mut Cached) -> Option<Extent> {
        let size = self.frame_size;
        let is_early = pc < self.frame_complete;
        let Some(compiled) = &self.compiled else {
            let is_return = memory.bytes(pc, 1)? == [0xc3];
            return if is_return {
                Some(Extent::EMPTY)
            } else {
                Extent::whole(size).filter(|_| !is_early)
            };
        };
        let [entry, osr_entry] = compiled.entries;
        if pc >= compiled.stubs || (is_early && pc <= entry) {
            return Some(Extent::EMPTY);
        }
        let is_near = |start: u64| start > entry && pc.wrapping_sub(start) < LONGEST_PROLOGUE;
        if let Some(start) = Some(osr_entry).filter(|&it| is_near(it)).or(is_early.then_some(entry))
        {
            let length = (pc - start).min(LONGEST_PROLOGUE) as usize;
            let extent = after_prologue(&memory.bytes(start, length)?, size);
            if extent != Extent::whole(size) {
                return extent;
            }
        }
        let code =
            memory.bytes(pc.checked_sub(LONGEST_EPILOGUE)?, LONGEST_EPILOGUE as usize + 1)?;
        let (&next, before) = code.split_last()?;
        within_epilogue(before, next, size).or(Extent::whole(size))
    }

    /// What is running at the return address `pc`. `None` if it is none.
    pub fn site(
        &mut self,
        pc: u64,
        methods: &mut Methods,
        vm: &Vm,
        memory: &mut Cached,
    ) -> Option<&Scopes> {
        if !self.sites.contains_key(&pc) {
            let offset = pc.checked_sub(self.code.start)?;
            let described =
                self.compiled.as_ref().and_then(|it| Some((it, it.scope_at(offset, memory)?)));
            let scopes = match described {
                Some((compiled, scope)) => {
                    compiled.scopes(scope, self.round, methods, vm, memory)?
                }
                None => match memory.bytes(pc.checked_sub(6)?, 6)?[..] {
                    [_, 0xe8, ..] | [.., 0xff, 0xd0..=0xd7] | [0xff, 0x15, ..] => {
                        vec![(Arc::clone(&self.function), 0)]
                    }
                    _ => Vec::new(),
                },
            };
            if self.sites.len() >= MOST_SITES {
                self.sites.clear();
            }
            self.sites.insert(pc, scopes);
        }
        self.sites.get(&pc).filter(|scopes| !scopes.is_empty())
    }
}

pub(super) fn stub(name: &str) -> Arc<RuntimeFunction<'static>> {
    Arc::new(RuntimeFunction {
        runtime: Runtime::Java,
        name: format!("[{name}]").into(),
        file: "".into(),
    })
}

/// By their starts.
#[derive(Default)]
pub(super) struct Blobs(BTreeMap<u64, Blob>);

impl Blobs {
    /// The one whose code holds `pc`.
    pub fn get(
        &mut self,
        pc: u64,
        round: u64,
        methods: &mut Methods,
        vm: &Vm,
        memory: &mut Cached,
    ) -> Option<&mut Blob> {
        let is_current = |blob: &Blob| blob.round == round && blob.code.contains(&pc);
        let current =
            self.0.range(..=pc).next_back().filter(|(_, blob)| is_current(blob)).map(|it| *it.0);
        let address = current.or_else(|| vm.blob_at(pc, memory))?;
        if current.is_none() {
            let identity = Blob::identity(address, vm, memory)?;
            match self.0.get_mut(&address).filter(|known| known.identity == identity) {
                Some(known) => known.round = round,
                None => {
                    if self.0.len() >= MOST_BLOBS {
                        self.0.clear();
                    }
                    self.0.insert(
                        address,
                        Blob::read(address, identity, round, methods, vm, memory)?,
                    );
                }
            }
        }
        self.0.get_mut(&address).filter(|blob| blob.code.contains(&pc))
    }
}
