//! Debug information in all its forms, and what the report says when there is none.

use super::Bench;
use crate::support::tool;

const SPLIT: &str = "objcopy --only-keep-debug app app.debug";

#[test]
fn every_form_of_debug_information_gives_names_lines_and_inline_frames() {
    if ["dwz", "dwp"].map(tool).contains(&None) {
        return;
    }
    let forms = [
        "named alpha app; objcopy --compress-debug-sections=zlib app".into(),
        "named alpha app; objcopy --compress-debug-sections=zstd app".into(),
        "named alpha app -gsplit-dwarf".into(),
        "named alpha app -gsplit-dwarf -gdwarf-4; dwp -e app; rm *.dwo".into(),
        "named alpha app; named omega other; dwz -m common -M $PWD/common app other".into(),
        format!("named alpha app; {SPLIT}; objcopy -S --add-gnu-debuglink=app.debug app"),
    ];
    for form in forms {
        let bench = Bench::new();
        let lines = bench.run(&format!(
            "{form}; tison record -e task-clock:u -g ./app; rm app*; tison script -F ip,sym,srcline"
        ));
        assert!(lines.contains("spin.h:7") && lines.contains("named.c:12"), "{form}: {lines}");
        bench.stacks().has(&[";main;alpha;count"], 0.8);
    }
}

#[test]
fn embedded_symbols_name_a_stripped_program() {
    if tool("xz").is_none() {
        return;
    }
    let bench = Bench::new();
    bench.run(&format!(
        "named alpha app -g0; {SPLIT}; xz app.debug
         objcopy -S --add-section .gnu_debugdata=app.debug.xz app; tison record -e task-clock:u -g ./app"
    ));
    bench.stacks().has(&[";main;alpha"], 0.8);
}

#[test]
fn names_are_demangled_in_every_language() {
    if ["g++", "gfortran", "rustc"].map(tool).contains(&None) {
        return;
    }
    let rust = "-O -g $P/mangled.rs";
    let cases = [
        ("g++ -O2 -g $P/mangled.cpp".into(), ";geometry::area;geometry::Box<int>::fill;count"),
        ("gfortran -O2 -g -fno-inline -fopenmp $P/solver.f90".into(), ";solver::relax;"),
        (
            format!("rustc {rust} -C symbol-mangling-version=v0"),
            ";mangled::shapes::total;mangled::shapes::count",
        ),
        (
            format!(
                "RUSTC_BOOTSTRAP=1 rustc {rust} -Z unstable-options -C symbol-mangling-version=legacy"
            ),
            ";mangled::shapes::total;mangled::shapes::count",
        ),
    ];
    for (build, frames) in cases {
        let bench = Bench::new();
        // rustup finds its toolchains through the real home.
        let home = std::env::home_dir().unwrap();
        bench.run(&format!(
            "HOME={home:?} {build} -o app; OMP_NUM_THREADS=1 tison record -e task-clock:u -g ./app"
        ));
        bench.stacks().has(&[frames], 0.5).lacks(&["_MOD_"]);
    }
}

#[test]
fn the_report_explains_unnamed_samples_until_a_debug_file_comes() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let bench = Bench::new();
        let report = bench.run(&format!(
            "named alpha app {build_id}; {SPLIT}; objcopy -S --add-gnu-debuglink=app.debug app
             mv app.debug later; tison record -e task-clock:u -g ./app; tison report"
        ));
        for part in ["# Unnamed Samples: ", "%  app: no symbols", "Do not strip it"] {
            assert!(report.contains(part), "{part}: {report}");
        }
        assert_eq!(bench.reason(""), "stripped");
        // The function's samples merge under one name.
        let leaves = bench.run("tison report -q -g none --no-children -s sym --percent-limit 80");
        assert!(leaves.contains("[.] app+0x") && !leaves.contains('#'), "{leaves}");

        bench.run(&format!(
            "named omega other {build_id}; objcopy --only-keep-debug other app.debug"
        ));
        bench.stacks().lacks(&["omega"]);
        let report = bench.run("mv later app.debug; tison report");
        assert!(!report.contains("%  app:"), "{report}");
        bench.stacks().has(&[";main;alpha;count"], 0.8);
    }
}

#[test]
fn a_module_that_had_lines_and_only_some_names_gains_the_rest() {
    let bench = Bench::new();
    bench.run(
        "named alpha whole; objcopy -N alpha whole app; tison record -e task-clock:u -g ./app",
    );
    bench.stacks().has(&[";main;app+0x"], 0.8);
    bench.run("mv whole app");
    bench.stacks().has(&[";main;alpha;count"], 0.8);
}

#[test]
fn a_packaged_program_is_sent_to_its_debug_package() {
    let bench = Bench::new();
    let report =
        bench.run("tison record -e task-clock:u awk 'BEGIN { for (i = 0; i < 2e6; i++) sum += i }'; tison report");
    assert!(report.contains("-dbgsym") && report.contains("DEBUGINFOD_URLS"), "{report}");
}
