//! Unwinds programs that dump their own state, and compares with the calls that they really made.

mod common;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use common::Workshop;
use tison_binary::unwind::{CodeAt, CodeMap, Cursor, JitRuntime, Memory, Step, Unwinder};
use tison_binary::{Arch, Binary, Detail, ElfSymbolizer, FileOffset, PerfRegisters, Search};

struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    path: PathBuf,
    binary: Option<Arc<Binary>>,
}

struct Process {
    mappings: Vec<Mapping>,
    samples: Vec<Sample>,
}

struct Sample {
    cursor: Cursor,
    start: u64,
    stack: Vec<u64>,
}

impl Memory for &Sample {
    fn read_u64(&mut self, address: u64) -> Option<u64> {
        self.stack.get(address.checked_sub(self.start)? as usize / 8).copied()
    }
}

impl CodeMap for Process {
    fn jit_runtime(&self) -> JitRuntime {
        JitRuntime::Other
    }

    fn code_at(&self, address: u64) -> CodeAt<'_> {
        match (0..).zip(&self.mappings).find(|(_, it)| it.addresses.contains(&address)) {
            Some((key, Mapping { binary: Some(binary), addresses, offset, .. })) => {
                CodeAt::Binary {
                    key,
                    binary,
                    offset: FileOffset(address - addresses.start + offset),
                }
            }
            Some(_) => CodeAt::Jit,
            None => CodeAt::Unmapped,
        }
    }
}

impl Process {
    fn run(workshop: &Workshop, arch: Arch, script: &str) -> Process {
        workshop.run(script);
        let read = |name| std::fs::read(workshop.path(name)).unwrap_or_default();
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        let maps = String::from_utf8(read("maps")).unwrap();
        let lines = maps.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let mappings = lines.filter(|fields| fields[1].contains('x')).map(|fields| {
            let (start, end) = fields[0].split_once('-').unwrap();
            let path = PathBuf::from(fields.get(5).unwrap_or(&""));
            let binary = match path.to_str() {
                Some("[vdso]") => Binary::from_bytes(read("vdso")).ok(),
                _ => Search::default().find_binary(&path, None).ok(),
            };
            Mapping {
                addresses: hex(start)..hex(end),
                offset: hex(fields[2]),
                path,
                binary: binary.map(Arc::new),
            }
        });
        let bytes = read("steps");
        let mut words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let samples = std::iter::from_fn(|| {
            let mask = arch.perf_register_mask() | arch.optional_perf_register_mask();
            let cursor = Cursor::from_perf_registers(arch, mask, &mut words)?;
            let start = words.next()?;
            let size = words.next()?;
            Some(Sample { cursor, start, stack: words.by_ref().take(size as usize / 8).collect() })
        });
        Process { mappings: mappings.collect(), samples: samples.collect() }
    }

    fn walk(&self, unwinder: &mut Unwinder, mut sample: &Sample) -> (Vec<Cursor>, Step) {
        let mut cursor = sample.cursor.clone();
        let mut frames = Vec::new();
        loop {
            frames.push(cursor.clone());
            match unwinder.step(&mut cursor, self, &mut sample) {
                Step::Caller => {}
                end => return (frames, end),
            }
        }
    }

    fn names<'a>(&self, frames: impl IntoIterator<Item = &'a Cursor>) -> Vec<String> {
        let symbolizer = |it: &Mapping| {
            ElfSymbolizer::new(it.binary.clone(), &it.path, None, &Search::default())
        };
        let mut symbolizers: Vec<_> = self.mappings.iter().map(symbolizer).collect();
        let name = |frame: &Cursor| {
            let at = self.code_at(frame.pc() - u64::from(!frame.is_exact()));
            let CodeAt::Binary { key, offset, .. } = at else { return "?".into() };
            let resolved = symbolizers[key as usize].resolve(offset, Detail::Symbols);
            resolved.map_or("?".into(), |it| it.frames[0].name.to_string())
        };
        frames.into_iter().map(name).collect()
    }

    /// Checks each step against a shadow stack of the calls seen so far. No walk may be wrong.
    /// Returns the leaves of those that end early.
    fn short_walks(&self) -> Vec<String> {
        let mut unwinder = Unwinder::default();
        let (first, end) = self.walk(&mut unwinder, &self.samples[0]);
        assert_eq!(end, Step::Root, "{:?}", self.names(&first));
        let mut shadow: Vec<(u64, u64)> =
            first[1..].iter().rev().map(|it| (u64::MAX, it.pc())).collect();
        let mut short = Vec::new();
        for [before, sample] in self.samples.array_windows() {
            let pc = sample.cursor.pc();
            let sp = sample.cursor.sp();
            let top = sample.stack[0];
            while shadow.pop_if(|(slot, _)| *slot < sp).is_some() {}
            if sp == before.cursor.sp() - 8
                && (2..=7).contains(&top.wrapping_sub(before.cursor.pc()))
                && pc != top
            {
                shadow.push((sp, top));
            }
            let (frames, end) = self.walk(&mut unwinder, sample);
            let callers: Vec<u64> = frames[1..].iter().map(Cursor::pc).collect();
            let truth: Vec<u64> = shadow.iter().rev().map(|it| it.1).collect();
            let is_right =
                if end == Step::Root { truth == callers } else { truth.starts_with(&callers) };
            assert!(is_right, "at {pc:x}: {:?}\n{callers:x?}\n{truth:x?}", self.names(&frames));
            if end != Step::Root {
                short.push(&sample.cursor);
            }
        }
        self.names(short)
    }

    fn only_stack(&self) -> (String, Step) {
        let (frames, end) = self.walk(&mut Unwinder::default(), &self.samples[0]);
        (self.names(&frames).join(" "), end)
    }
}

#[cfg(target_arch = "x86_64")]
mod every_instruction {
    use super::*;

    const NO_CFI: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";
    const NONE: [&str; 0] = [];

    fn step(workshop: &Workshop, compile: &str, link: &str, then: &str) -> Process {
        let script = format!(
            "gcc -O2 -fno-builtin-strcmp -c -o traced.o {compile}
             gcc -O2 -w -pthread stepper.c traced.o -o app -Wl,-z,lazy {link} -fomit-frame-pointer
             {then}"
        );
        let process = Process::run(workshop, Arch::X86_64, &script);
        assert!(process.samples.len() > 10);
        process
    }

    fn check_linker(linker: &str) {
        let Some(workshop) = Workshop::with(&["gcc", &format!("ld.{linker}")]) else { return };
        for flags in ["-fpie -pie", "-fno-pie -no-pie", "-fcf-protection -fno-omit-frame-pointer"] {
            let link = format!("-fuse-ld={linker} {flags}");
            let process = step(&workshop, &format!("frames.c {flags}"), &link, "./app");
            assert_eq!(process.short_walks(), NONE, "{link}");
            let leaves = process.names(process.samples.iter().map(|it| &it.cursor));
            for name in ["strcmp@plt", "clock_gettime@plt", "realigned", "__vdso_clock_gettime"] {
                assert!(leaves.iter().any(|leaf| leaf == name), "{link}: no {name}");
            }
            assert!(!leaves.contains(&"?".into()), "{link}");
        }
    }

    #[test]
    fn linked_by_bfd() {
        check_linker("bfd");
    }

    #[test]
    fn linked_by_gold() {
        check_linker("gold");
    }

    #[test]
    fn linked_by_lld() {
        check_linker("lld");
    }

    #[test]
    fn linked_by_mold() {
        check_linker("mold");
    }

    #[test]
    fn in_a_thread_and_without_an_index() {
        let Some(workshop) = Workshop::with(&["gcc"]) else { return };
        for link in ["-static", "-Wl,--no-eh-frame-hdr", "-s -Wl,-z,ibtplt"] {
            assert_eq!(
                step(&workshop, "frames.c", link, "./app thread").short_walks(),
                NONE,
                "{link}"
            );
        }
    }

    #[test]
    fn with_debug_frame_alone() {
        let Some(workshop) = Workshop::with(&["gcc", "objcopy"]) else { return };
        let compile = format!("frames.c -g {NO_CFI}");
        let split = "objcopy --only-keep-debug --compress-debug-sections app app.debug
                     objcopy -S --add-gnu-debuglink=app.debug app; ./app";
        for then in ["./app", split] {
            assert_eq!(step(&workshop, &compile, "", then).short_walks(), NONE);
        }
    }

    #[test]
    fn without_cfi_no_caller_is_invented_or_skipped() {
        let Some(workshop) = Workshop::with(&["gcc"]) else { return };
        for flags in ["-O0", "-fno-omit-frame-pointer", "-fomit-frame-pointer"] {
            for link in ["", "-s"] {
                let compile = format!("frames.c {NO_CFI} {flags}");
                let process = step(&workshop, &compile, link, "./app");
                let short = process.short_walks().len();
                let all = process.samples.len();
                if link.is_empty() {
                    assert!(short * 5 < all, "{flags}: {short} of {all} are short");
                }
            }
        }
    }

    #[test]
    fn a_call_that_never_returns_lends_no_frame_to_the_next_function() {
        let Some(workshop) = Workshop::with(&["gcc"]) else { return };
        let compile = format!("no_return.c {NO_CFI} -fno-omit-frame-pointer -fno-toplevel-reorder");
        assert_eq!(step(&workshop, &compile, "", "./app").short_walks(), NONE);
        let stripped = step(&workshop, &compile, "-s", "./app");
        assert!(stripped.short_walks().len() * 2 < stripped.samples.len());
    }

    #[test]
    fn through_generated_code() {
        let Some(workshop) = Workshop::with(&["gcc"]) else { return };
        // The frame pointer is the caller's at three instructions, and the code is not in the sample.
        assert_eq!(step(&workshop, "generated.c", "", "./app").short_walks(), ["?"; 3]);
    }

    #[test]
    fn through_assembly_whose_table_leaves_out_its_frame() {
        let Some(workshop) = Workshop::with(&["gcc"]) else { return };
        assert_eq!(step(&workshop, "assembly.s", "", "./app").short_walks(), NONE);
    }

    #[test]
    fn a_walk_resumes_once_it_has_the_memory() {
        let Some(workshop) = Workshop::with(&["gcc"]) else { return };
        let process = step(&workshop, "frames.c", "", "./app");
        let mut unwinder = Unwinder::default();
        for sample in &process.samples {
            let whole: Vec<u64> =
                process.walk(&mut unwinder, sample).0.iter().map(Cursor::pc).collect();
            let mut part =
                Sample { cursor: sample.cursor.clone(), start: sample.start, stack: Vec::new() };
            let mut cursor = sample.cursor.clone();
            let mut resumed = vec![sample.cursor.pc()];
            loop {
                match unwinder.step(&mut cursor, &process, &mut &part) {
                    Step::Caller => resumed.push(cursor.pc()),
                    Step::NeedsMemory(address) => {
                        part.stack =
                            sample.stack[..=(address - sample.start) as usize / 8].to_vec();
                    }
                    _ => break,
                }
            }
            assert_eq!(resumed, whole);
        }
    }
}

fn check_snapshots(workshop: &Workshop, arch: Arch, build: &str, runner: &str, modes: &[&str]) {
    workshop.run(&format!("{build} -O2 -w snapshot.c -o app"));
    for mode in modes {
        let (stack, end) =
            Process::run(workshop, arch, &format!("{runner} ./app {mode}")).only_stack();
        let frames: Vec<&str> = stack.split(' ').collect();
        let is_right = match *mode {
            "call" => matches!(frames[..], ["capture", "inner", "outer", "main", _, ..]),
            "context" => matches!(frames[..], ["capture", "inner", "outer", _]),
            _ => {
                matches!(frames[..], ["capture", "inner", "outer", _, "interrupted", "main", _, ..])
            }
        };
        assert!(is_right && end == Step::Root, "{build}, {mode}: {stack}, {end:?}");
    }
}

const HOST: Arch = if cfg!(target_arch = "aarch64") { Arch::Arm64 } else { Arch::X86_64 };

#[test]
fn signal_handlers_and_contexts_reach_the_root() {
    let Some(workshop) = Workshop::with(&["gcc"]) else { return };
    for build in ["gcc", "gcc -static"] {
        check_snapshots(&workshop, HOST, build, "", &["call", "signal", "alternate", "context"]);
    }
}

#[test]
fn musl_reaches_the_root() {
    let Some(workshop) = Workshop::with(&["musl-gcc"]) else { return };
    check_snapshots(&workshop, HOST, "musl-gcc -static", "", &["call", "signal", "alternate"]);
}

#[test]
fn arm64_reaches_the_root() {
    let Some(workshop) = Workshop::with(&["aarch64-linux-gnu-gcc", "qemu-aarch64"]) else { return };
    let no_cfi = "-fno-asynchronous-unwind-tables -fno-unwind-tables";
    let sve = "-march=armv8-a+sve -fomit-frame-pointer";
    for flags in ["", sve, "-fomit-frame-pointer", "-mbranch-protection=standard", no_cfi] {
        let build = format!("aarch64-linux-gnu-gcc -static {flags}");
        check_snapshots(
            &workshop,
            Arch::Arm64,
            &build,
            "qemu-aarch64",
            &["call", "signal", "alternate", "context"],
        );
    }
}

#[test]
fn a_constructor_has_the_dynamic_linker_as_its_root() {
    let Some(workshop) = Workshop::with(&["gcc"]) else { return };
    workshop.run(
        "gcc -O2 -w -shared -fpic snapshot.c -Dmain=start -Wl,-init,start -o libearly.so
         echo 'int main() {}' | gcc -xc - -Wl,--no-as-needed -L. -learly -o app",
    );
    let process = Process::run(&workshop, HOST, "LD_LIBRARY_PATH=. ./app call");
    let (frames, end) = process.walk(&mut Unwinder::default(), &process.samples[0]);
    let root =
        process.mappings.iter().find(|it| it.addresses.contains(&frames.last().unwrap().pc()));
    let file = root.map(|it| &*it.path).and_then(Path::file_name).unwrap();
    assert!(
        end == Step::Root && file.to_string_lossy().starts_with("ld-"),
        "{:?}",
        process.only_stack()
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn stripped_go_has_names_and_reaches_the_root() {
    let Some(workshop) = Workshop::with(&["gcc", "go", "nm", "strip"]) else { return };
    let script = "GOCACHE=$PWD/cache go build -o app gopher.go
                  leaf=$(nm app | grep ' main.leaf$' | cut -d' ' -f1)
                  strip app; gcc -w launcher.c -o launcher; ./launcher ./app $leaf";
    let process = Process::run(&workshop, Arch::X86_64, script);
    let stack = "main.leaf main.middle main.main runtime.main runtime.goexit";
    assert_eq!(process.only_stack(), (stack.into(), Step::Root));

    let app = &process.mappings[0];
    let mut symbolizer =
        ElfSymbolizer::new(app.binary.clone(), &app.path, None, &Search::default());
    let leaf = symbolizer.resolve_address(process.samples[0].cursor.pc(), Detail::Lines).unwrap();
    assert!(leaf.frames[0].file.as_ref().unwrap().ends_with("/gopher.go"));
    assert_eq!(leaf.frames[0].line, 14);
}
