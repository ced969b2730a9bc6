//! Names, inlined calls and lines, wherever the toolchain has put the debug information.

mod common;

use std::path::Path;
use std::sync::Arc;

use common::Workshop;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use tison_binary::unwind::{CodeAt, CodeMap, Cursor, JitRuntime, Memory, Step, Unwinder};
use tison_binary::{
    Arch, Binary, Detail, ElfSymbolizer, FileOffset, Missing, PerfRegisters, Resolved, Search,
    demangle,
};

const TOOLS: [&str; 4] = ["g++", "nm", "objcopy", "readelf"];
const BUILD: &str = "g++ -O2 -g inlines.cpp -o app";
const SPLIT: &str = "objcopy --only-keep-debug app app.debug; strip app";
const AREA: &str = "geometry::area";
const INLINED: [&str; 5] = [
    "geometry::Box<int>::store inlines.cpp:7",
    "geometry::(anonymous namespace)::hidden inlines.cpp:10",
    "geometry::local inlines.cpp:12",
    "geometry::area::{lambda}::operator() inlines.cpp:15",
    "geometry::area inlines.cpp:16",
];

impl Workshop {
    fn address(&self, symbol: &str) -> u64 {
        let line = self.run(&format!("nm app | grep ' {symbol}$'"));
        u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
    }

    fn open(&self, search: &Search) -> ElfSymbolizer {
        let binary = Search::default().find_binary(&self.path("app"), None).unwrap();
        ElfSymbolizer::new(Some(Arc::new(binary)), &self.path("app"), None, search)
    }

    fn frames(&self, address: u64) -> Vec<String> {
        describe(self.open(&Search::default()).resolve_address(address, Detail::Lines))
    }

    /// The frames at the label `hot`, after running `then` on the program that `build` makes.
    fn hot_frames(&self, build: &str, then: &str) -> Vec<String> {
        self.run(&format!("rm -f app app.* *.dwo; {build}"));
        let hot = self.address("hot");
        self.run(then);
        self.frames(hot)
    }

    fn build_id(&self) -> Vec<u8> {
        hex::decode(self.run("readelf -n app | sed -n 's/.*Build ID: //p'").trim()).unwrap()
    }
}

fn describe(resolved: Option<Resolved>) -> Vec<String> {
    let frames = resolved.into_iter().flat_map(|resolved| resolved.frames);
    let line = frames.map(|frame| match frame.file {
        Some(file) => format!("{} {}:{}", frame.name, file.rsplit('/').next().unwrap(), frame.line),
        None => frame.name.to_string(),
    });
    line.collect()
}

#[test]
fn each_level_of_detail_adds_to_the_last() {
    let Some(workshop) = Workshop::with(&TOOLS) else { return };
    workshop.run(BUILD);
    let mut symbolizer = workshop.open(&Search::default());
    let hot = workshop.address("hot");
    let symbol = symbolizer.resolve_address(hot, Detail::Symbols).unwrap();
    assert_eq!(Some(hot - symbol.symbol_offset), symbolizer.symbol_address("_ZN8geometry4areaEi"));
    assert_eq!(describe(Some(symbol)), [AREA]);
    let names = INLINED.map(|frame| frame.rsplit_once(' ').unwrap().0);
    assert_eq!(describe(symbolizer.resolve_address(hot, Detail::Inlines)), names);
    assert_eq!(describe(symbolizer.resolve_address(hot, Detail::Lines)), INLINED);
}

#[test]
fn every_form_of_debug_information_reads_the_same() {
    let Some(workshop) = Workshop::with(&["g++", "nm", "objcopy", "dwz", "dwp"]) else { return };
    let link = format!("{SPLIT}; objcopy --add-gnu-debuglink=app.debug app");
    for (flags, then) in [
        ("-gdwarf-2", ""),
        ("-flto", ""),
        ("", "objcopy -R .debug_aranges app"),
        ("", "objcopy --compress-debug-sections=zlib app"),
        ("", "objcopy --compress-debug-sections=zlib-gnu app"),
        ("", "objcopy --compress-debug-sections=zstd app"),
        ("", &link),
        ("-Wl,--build-id=none", &format!("{link}; mkdir .debug; mv app.debug .debug")),
        ("-gsplit-dwarf", ""),
        ("-gsplit-dwarf -gdwarf-4", ""),
        ("-gsplit-dwarf -gdwarf-4", "dwp -e app; rm *.dwo"),
        ("", "cp app twin; dwz -m common app twin"),
        ("", "cp app twin; dwz -5 -m common app twin"),
    ] {
        assert_eq!(
            workshop.hot_frames(&format!("{BUILD} {flags}"), then),
            INLINED,
            "{flags}; {then}"
        );
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_file_has_names() {
    let Some(workshop) = Workshop::with(&TOOLS) else { return };
    assert_eq!(workshop.hot_frames(&format!("{BUILD} -m32 -nostdlib -Wl,-emain"), ""), INLINED);
}

#[test]
fn a_big_endian_file_has_names() {
    let Some(workshop) = Workshop::with(&["aarch64-linux-gnu-gcc", "nm"]) else { return };
    let source = r#"void f(void) { __asm__("nop; .globl hot; hot: nop"); }"#;
    let build = format!(
        "echo '{source}' >f.c; aarch64-linux-gnu-gcc -mbig-endian -g -nostdlib -Wl,-ef f.c -o app"
    );
    assert_eq!(workshop.hot_frames(&build, ""), ["f f.c:1"]);
}

#[test]
fn arm64_stubs_are_named_after_their_targets() {
    let Some(workshop) = Workshop::with(&["aarch64-linux-gnu-gcc"]) else { return };
    let listing = workshop.run(
        "aarch64-linux-gnu-gcc -w snapshot.c -o app; aarch64-linux-gnu-objdump -d app | grep '@plt>:$'",
    );
    for (address, label) in listing.lines().map(|line| line.split_once(' ').unwrap()) {
        let address = u64::from_str_radix(address, 16).unwrap();
        assert_eq!(workshop.frames(address + 12), [label.trim_matches(['<', '>', ':'])]);
    }
}

#[test]
fn embedded_symbols_name_a_stripped_file() {
    let Some(workshop) = Workshop::with(&["g++", "nm", "objcopy", "xz"]) else { return };
    let embed = format!(
        "{SPLIT}; strip -g app.debug; xz app.debug; objcopy --add-section .gnu_debugdata=app.debug.xz app"
    );
    assert_eq!(workshop.hot_frames(BUILD, &embed), [AREA]);
}

#[test]
fn a_stripped_function_has_one_synthetic_name() {
    let Some(workshop) = Workshop::with(&TOOLS) else { return };
    workshop.run(&format!("{BUILD} -Wl,--export-dynamic-symbol=main"));
    let start = workshop.address("_ZN8geometry4areaEi");
    let hot = workshop.address("hot");
    workshop.run("strip app");
    for address in [start, hot] {
        let resolved = workshop.open(&Search::default()).resolve_address(address, Detail::Lines);
        assert!(resolved.as_ref().unwrap().synthetic);
        assert_eq!(describe(resolved), [format!("app+{start:#x}")]);
    }
    assert_eq!(workshop.frames(1 << 40), [""; 0]);
}

#[test]
fn the_debug_files_of_another_build_are_refused() {
    let Some(workshop) = Workshop::with(&TOOLS) else { return };
    let other = "sed s/geometry/geography/ inlines.cpp >other.cpp; g++ -O2 -g other.cpp";
    for flags in ["", "-Wl,--build-id=none"] {
        let then = format!(
            "{SPLIT}; objcopy --add-gnu-debuglink=app.debug app; {other} {flags} -o app.debug"
        );
        let frames = workshop.hot_frames(&format!("{BUILD} {flags}"), &then);
        assert!(frames.len() == 1 && frames[0].starts_with("app+0x"), "{frames:?}");
    }
    let then = format!("{other} -gsplit-dwarf -c; mv other.dwo app-inlines.dwo");
    let frames = workshop.hot_frames(&format!("{BUILD} -gsplit-dwarf"), &then);
    assert_eq!(frames, ["geometry::area inlines.cpp:7"]);
}

#[test]
fn a_debug_file_serves_without_its_binary() {
    let Some(workshop) = Workshop::with(&["g++", "ld.lld", "ld.gold", "ld.mold"]) else { return };
    for flags in ["bfd", "bfd -no-pie", "gold", "lld", "lld -no-pie", "mold"] {
        workshop.run(&format!("{BUILD} -Wl,--build-id -fuse-ld={flags}"));
        let id = workshop.build_id();
        let mut whole = workshop.open(&Search::default());
        let is_hot = |offset: &_| describe(whole.resolve(*offset, Detail::Lines)) == INLINED;
        let offsets: Vec<_> = (0..0x3000).map(FileOffset).filter(is_hot).collect();
        let head = hex::encode(&id[..1]);
        let tail = hex::encode(&id[1..]);
        let folder = format!("root/usr/lib/debug/.build-id/{head}");
        workshop.run(&format!("{SPLIT}; mkdir -p {folder}; mv app.debug {folder}/{tail}.debug"));

        let search = Search { symfs: Some(workshop.path("root")), ..Search::default() };
        let mut alone = ElfSymbolizer::new(None, Path::new("/gone"), Some(&id), &search);
        let is_hot = |offset: &_| describe(alone.resolve(*offset, Detail::Lines)) == INLINED;
        assert_eq!(
            (0..0x3000).map(FileOffset).filter(is_hot).collect::<Vec<_>>(),
            offsets,
            "{flags}"
        );
        assert_eq!(describe(workshop.open(&search).resolve(offsets[0], Detail::Lines)), INLINED);
    }
}

#[test]
fn a_debug_file_that_was_opened_early_still_gives_call_frames() {
    let Some(workshop) = Workshop::with(&TOOLS) else { return };
    workshop.run(&format!(
        "{BUILD} -fno-exceptions -fno-asynchronous-unwind-tables -fno-unwind-tables"
    ));
    let hot = workshop.open(&Search::default()).offset_of(workshop.address("hot")).unwrap();
    workshop.run(&format!("{SPLIT}; install -D app.debug root/usr/lib/debug$PWD/app.debug"));
    let open = || Search::default().find_binary(&workshop.path("app"), None).unwrap();
    let inside = Search { roots: vec![workshop.path("root")], ..Search::default() };
    let binary = open().with_debug_file(&inside);
    workshop.run("rm -r root");
    assert_eq!(open().function_around(hot), None);
    assert!(binary.function_around(hot).unwrap().contains(&hot));
}

#[test]
fn only_the_recorded_build_is_found() {
    let Some(workshop) = Workshop::with(&TOOLS) else { return };
    workshop.run(&format!("{BUILD} -Wl,--build-id=md5; mkfifo pipe"));
    let path = workshop.path("app");
    let mut id = workshop.build_id();
    let head = hex::encode(&id[..1]);
    let tail = hex::encode(&id[1..]);
    id.resize(20, 0);
    let find = |search: &Search, path: &Path| search.find_binary(path, Some(&id)).map(drop);
    let plain = Search::default();
    let symfs = Search { symfs: Some(workshop.path("root")), ..Search::default() };
    let rooted = Search { roots: vec![workshop.path("root")], ..Search::default() };
    let cached = Search { build_id_cache: Some(workshop.path("cache")), ..Search::default() };

    assert_eq!(find(&plain, &path), Ok(()));
    assert_eq!(find(&symfs, &path), Err(Missing::NotFound));
    assert_eq!(find(&symfs, Path::new("/../app")), Err(Missing::NotFound));
    for name in ["pipe", "inlines.cpp", "absent", "."] {
        assert_eq!(find(&plain, &workshop.path(name)), Err(Missing::NotFound));
    }
    workshop.run(&format!("mkdir -p root$PWD; cp app root$PWD; mv app old; {BUILD} -O0"));
    assert_eq!(find(&plain, &path), Err(Missing::Changed));
    assert_eq!((find(&symfs, &path), find(&rooted, &path)), (Ok(()), Ok(())));
    for entry in [format!(".build-id/{head}/{tail}"), format!(".build-id/{head}/{tail}/elf")] {
        workshop.run(&format!("rm -rf cache; install -D old cache/{entry}"));
        assert_eq!(find(&cached, &path), Ok(()));
    }
}

#[test]
fn a_file_overwritten_in_place_never_gives_the_new_names() {
    let Some(workshop) = Workshop::with(&TOOLS) else { return };
    for (padding, expected) in [("0", &INLINED[..]), ("1M", &[])] {
        workshop.run(&format!("{BUILD}; truncate -s +{padding} app"));
        let hot = workshop.address("hot");
        let mut symbolizer = workshop.open(&Search::default());
        workshop
            .run("sed s/geometry/geography/ inlines.cpp | g++ -O2 -g -xc++ - -o new; cat new >app");
        assert_eq!(describe(symbolizer.resolve_address(hot, Detail::Lines)), expected);
    }
}

#[test]
fn programs_are_told_from_libraries() {
    let Some(workshop) = Workshop::with(&["gcc"]) else { return };
    let source = r#"const char path[] __attribute__((section(".interp"))) = "/lib/ld.so";"#;
    workshop.run(&format!("echo '{source}' >runnable.c; echo 'int main() {{}}' >main.c"));
    for flags in ["-pie", "-no-pie", "-static", "-static-pie", "-shared", "-shared runnable.c"] {
        workshop.run(&format!("gcc main.c {flags} -o app"));
        let binary = Search::default().find_binary(&workshop.path("app"), None).unwrap();
        assert_eq!(binary.is_application(), !flags.contains("shared"), "{flags}");
    }
}

#[test]
fn the_public_alias_is_preferred() {
    let Some(workshop) = Workshop::with(&["gcc", "nm"]) else { return };
    let source = r#"void __lib_free(void) {} static void f(void) __attribute__((used, alias("__lib_free")));
        void cfree(void) __attribute__((alias("__lib_free")));
        void free(void) __attribute__((weak, alias("__lib_free")));"#;
    workshop.run(&format!("echo '{source}' | gcc -w -xc - -shared -o app"));
    assert_eq!(workshop.frames(workshop.address("cfree")), ["free"]);
}

#[test]
fn both_rust_manglings_lose_their_hashes() {
    let Some(workshop) = Workshop::with(&["rustc", "nm"]) else { return };
    for flags in ["", "-Csymbol-mangling-version=v0", "-Csplit-debuginfo=packed"] {
        let frames = workshop
            .hot_frames(&format!("rustc -O -g -Anamed_asm_labels {flags} inlines.rs -o app"), "");
        let method = "<[u8; 4] as inlines::shapes::Area>::area inlines.rs:9";
        assert_eq!(frames, [method, "inlines::shapes::total inlines.rs:15"]);
    }
}

#[test]
fn fortran_procedures_and_openmp_regions_are_readable() {
    let Some(workshop) = Workshop::with(&["gfortran", "nm"]) else { return };
    workshop.run("gfortran -g -fopenmp solver.f90 -o app");
    assert_eq!(
        workshop.frames(workshop.address("__solver_MOD_relax")),
        ["solver::relax solver.f90:3"]
    );
    let region = workshop.frames(workshop.address("__solver_MOD_relax._omp_fn.0"));
    assert_eq!(region, ["solver::relax [OpenMP region 0] solver.f90:5"]);
}

#[track_caller]
fn check_names(cases: &[(&str, &str)]) {
    for (mangled, name) in cases {
        assert_eq!(demangle(mangled), *name);
    }
}

#[test]
fn names_are_whole_and_have_no_parameters() {
    check_names(&[
        ("_ZN3runIL4mode0EE4stepEv", "run<(mode)0>::step"),
        ("_ZNKSt8functionIFvRiEEclES0_", "std::function<void (int&)>::operator()"),
        ("_ZZ4mainENKUlRiE_clES_", "main::{lambda(int&)#1}::operator()"),
        ("_Z3maxIiET_S0_S0_", "max<int>"),
        ("_Z4stepPd._omp_fn.12", "step [OpenMP region 12]"),
        ("main.omp_outlined", "main [OpenMP region]"),
        ("_QMsolverPrelax", "solver::relax"),
        ("_ZNSt5arrayIiLm8EE4fillERKi", "std::array<int, 8ul>::fill"),
        ("_ZN4PassIiJEE3runEv", "Pass<int>::run"),
        ("_ZNSo5flushEv", "std::ostream::flush"),
    ]);
}

#[test]
fn cpp_names_read_as_gnu_prints_them() {
    let Some(workshop) = Workshop::with(&["g++", "nm", "c++filt"]) else { return };
    workshop.run("g++ -std=c++17 -c spellings.cpp -o app");
    let symbols = "nm app | grep -o ' [TtW] _Z.*' | cut -c4-";
    let mangled = workshop.run(symbols);
    let expected = workshop.run(&format!("{symbols} | xargs c++filt -p -i --no-recurse-limit"));
    assert!(expected.lines().count() > 15 && !expected.contains("_Z"), "{expected}");
    check_names(&mangled.lines().zip(expected.lines()).collect::<Vec<_>>());
    check_names(&[(
        "_ZNSoD1Ev",
        "std::basic_ostream<char, std::char_traits<char> >::~basic_ostream",
    )]);
}

#[test]
fn d_names_follow_back_references() {
    check_names(&[
        ("_Dmain", "D main"),
        ("_D3app__T4spinTlZQiFNaNbNiNflZl", "app.spin!(long).spin"),
        ("_D3app11__T4spinTlZ4spinFlZl", "app.spin!(long).spin"),
        ("_D3app4Grid6__ctorMFiZSQvQt", "app.Grid.this"),
        ("_D3app5outerFiZ5innerMFZv", "app.outer(int).inner"),
        (
            "_D3app__T1fTAyaTQeTHiPdZQpFZv",
            "app.f!(immutable(char)[], immutable(char)[], double*[int]).f",
        ),
        ("_D3app__T1fVmi8Vbi1Vai120VAyaa2_6869ZQBcFZv", r#"app.f!(8uL, true, 'x', "hi").f"#),
        ("_D3app__T1fTDFNbKiZvZQmFZv", "app.f!(void(ref int) nothrow delegate).f"),
    ]);
}

#[test]
fn ocaml_haskell_and_java_names_are_decoded() {
    check_names(&[
        ("camlApp__fib_271", "App.fib_271"),
        ("camlApp__$2b$21_267", "App.+!_267"),
        ("camlStdlib__List.map_334", "Stdlib.List.map_334"),
        ("base_GHCziBase_zpzp_info", "GHC.Base.++"),
        ("splitzm0zi2_Split_sizze_slow", "Split.size"),
        ("Main_zdwgozq_info", "Main.$wgo'"),
        ("DataziShape_z3bbU_info", "Data.Shape.λ"),
        ("ghczmprim_GHCziTuple_Z3T_con_info", "GHC.Tuple.(,,)"),
        (
            "Lapp/Grid$Row;fill([[DLjava/util/List;J)V",
            "app.Grid$Row.fill(double[][], java.util.List, long)",
        ),
        ("Lapp/Grid;<init>()V", "app.Grid<init>()"),
    ]);
}

#[test]
fn names_that_only_look_mangled_or_cloned_stay() {
    let names =
        "_Zebra _Zeq_test _DYNAMIC _D3app _D3appFZv_x _D2Rotate caml_alloc_small camlZip_open
        camlApp__f$zz MPI_File_get_info Main_get_info base_GHCziBase_lazy_info Lookup;f(x)V .cold
        main.part main.init.0 main.func1.2 inner.0 net/http.(*Pool).cold os.File.clone.1
        _GLOBAL__sub_I_app.cpp";
    names.split_whitespace().for_each(|name| assert_eq!(demangle(name), name));
}

#[test]
fn a_clone_has_its_function_s_name_in_every_language() {
    for (symbol, name) in [
        ("step", "step"),
        ("inner.0", "inner.0"),
        ("_GLOBAL__sub_I_app.cpp", "_GLOBAL__sub_I_app.cpp"),
        ("_ZN12_GLOBAL__N_14workEi", "(anonymous namespace)::work"),
        ("_ZN4core3ptr4read17h0123456789abcdefE", "core::ptr::read"),
        ("__solver_MOD_relax", "solver::relax"),
        ("_D3app4stepFZv", "app.step"),
    ] {
        for suffix in [".cold", ".cold.2", ".lto_priv.0", ".part.0.isra.1.cold", ".llvm.42.warm"] {
            assert_eq!(demangle(&format!("{symbol}{suffix}")), name);
        }
    }
}

#[test]
fn each_part_of_a_function_keeps_its_own_addresses() {
    let Some(workshop) = Workshop::with(&["gcc", "nm"]) else { return };
    let source = r#"void step(void) {}
        void rare(void) __asm__("step.cold"); void rare(void) {}
        void copy(void) __asm__("scan.isra.0"); void copy(void) {}"#;
    workshop.run(&format!("echo '{source}' | gcc -xc - -shared -o app"));
    let mut symbolizer = workshop.open(&Search::default());
    for symbol in ["step", "step.cold"] {
        let start = workshop.address(symbol);
        let function = symbolizer.function(start + 1).unwrap();
        assert_eq!((&*function.name, function.start), ("step", start));
    }
    for (name, symbol) in [("step", "step"), ("step.cold", "step.cold"), ("scan", "scan.isra.0")] {
        let starts: Vec<_> = symbolizer.functions_named(name).iter().map(|it| it.0.start).collect();
        assert_eq!(starts, [symbolizer.offset_of(workshop.address(symbol)).unwrap().0]);
    }
}

#[test]
fn a_go_function_called_cold_is_no_part_of_another() {
    let Some(workshop) = Workshop::with(&["go", "nm"]) else { return };
    let source = r"package main\n//go:noinline\nfunc cold() {}\nfunc main() { cold() }\n";
    workshop.run(&format!("printf '{source}' >cold.go; go build -o app cold.go"));
    let mut symbolizer = workshop.open(&Search::default());
    let function = symbolizer.function(workshop.address("main.cold")).unwrap();
    assert_eq!(&*function.name, "main.cold");
}

/// A process that has nothing but one file, mapped at zero, and a stack full of one address.
struct Lone(Arc<Binary>);
struct Filled(u64);

impl CodeMap for Lone {
    fn jit_runtime(&self) -> JitRuntime {
        JitRuntime::Other
    }

    fn code_at(&self, address: u64) -> CodeAt<'_> {
        CodeAt::Binary { key: 0, binary: &self.0, offset: FileOffset(address) }
    }
}

impl Memory for Filled {
    fn read_u64(&mut self, address: u64) -> Option<u64> {
        (address < 1 << 10).then_some(self.0)
    }
}

#[test]
fn damaged_files_neither_panic_nor_hang() {
    let Some(workshop) = Workshop::with(&TOOLS) else { return };
    let arch = if cfg!(target_arch = "aarch64") { Arch::Arm64 } else { Arch::X86_64 };
    let rng_seed = RngSeed::Fixed(1);
    let config =
        ProptestConfig { rng_seed, cases: 1000, failure_persistence: None, ..Default::default() };
    for flags in ["", "-gz", "-gdwarf-4 -fno-exceptions -fno-asynchronous-unwind-tables"] {
        // The padding between segments would absorb most of the damage.
        workshop.run(&format!("{BUILD} {flags} -Wl,-z,noseparate-code,-z,norelro"));
        let original = std::fs::read(workshop.path("app")).unwrap();
        let main = workshop.address("main");
        let byte = prop_oneof![Just(0), Just(0xff), any::<u8>()];
        let damage = prop::collection::vec((0..original.len() - 8, 1..=8usize, byte), 1..12);
        let check = |damage: Vec<(usize, usize, u8)>| {
            let mut bytes = original.clone();
            damage.into_iter().for_each(|(at, size, byte)| bytes[at..at + size].fill(byte));
            let Ok(binary) = Binary::from_bytes(bytes).map(Arc::new) else { return Ok(()) };
            let mut symbolizer = ElfSymbolizer::new(
                Some(binary.clone()),
                Path::new("/app"),
                None,
                &Search::default(),
            );
            let process = Lone(binary);
            let mut unwinder = Unwinder::default();
            for pc in (main - 96..main + 384).step_by(5) {
                let resolved = symbolizer.resolve(FileOffset(pc), Detail::Lines);
                prop_assert!(resolved.is_none_or(|it| !it.frames.is_empty()));
                let pc_index = if arch == Arch::Arm64 { 32 } else { 8 };
                let registers = (0..).map(|index| if index == pc_index { pc } else { 64 });
                let mut cursor =
                    Cursor::from_perf_registers(arch, arch.perf_register_mask(), registers)
                        .unwrap();
                let mut steps =
                    (0..100_000).map(|_| unwinder.step(&mut cursor, &process, &mut Filled(pc)));
                prop_assert!(steps.any(|step| step != Step::Caller));
            }
            Ok(())
        };
        TestRunner::new(config.clone()).run(&damage, check).unwrap();
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_vdso_function_is_named_after_the_entry_that_jumps_to_it() {
    let Some(workshop) = Workshop::with(&["gcc", "nm", "strip"]) else { return };
    let source = "static __attribute__((noipa)) int body(void) { return 1; }
                  int __vdso_time(void) { return body(); }";
    workshop.run(&format!("echo '{source}' | gcc -O2 -xc - -shared -o app"));
    let body = workshop.address("body");
    workshop.run("strip app");
    let image = Binary::from_bytes(std::fs::read(workshop.path("app")).unwrap()).unwrap();
    let mut symbolizer =
        ElfSymbolizer::new(Some(Arc::new(image)), Path::new("[vdso]"), None, &Search::default());
    assert_eq!(describe(symbolizer.resolve_address(body, Detail::Symbols)), ["__vdso_time"]);
}
