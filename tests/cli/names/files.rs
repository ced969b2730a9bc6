//! Names follow the file that was mapped at the time of the sample.

use super::Bench;
use crate::support::tool;

const BUILD_IDS: [&str; 2] = ["-Wl,--build-id", "-Wl,--build-id=none"];

#[test]
fn both_sides_of_a_fork_have_their_own_maps_and_name() {
    let bench = Bench::new();
    bench.run(
        "named alpha first -shared -fPIC; named omega second -shared -fPIC
         gcc -O2 -g $P/forks.c -o parent; tison record -e task-clock:u -g ./parent",
    );
    let stacks = bench.stacks();
    stacks.has(&["parent;", ";shared"], 0.1).has(&["child;", ";shared"], 0.1);
    stacks.has(&["parent;", ";alpha"], 0.2).has(&["child;", ";omega"], 0.2);
    stacks.lacks(&["parent;", ";omega"]).lacks(&["child;", ";alpha"]);
}

#[test]
fn programs_at_one_address_keep_their_own_names() {
    let bench = Bench::new();
    bench.run("named alpha first -no-pie; named omega second -no-pie; tison record -e task-clock:u -g sh -c './first; ./second'");
    let stacks = bench.stacks();
    stacks.has(&["first;", ";alpha"], 0.3).has(&["second;", ";omega"], 0.3);
    stacks.lacks(&["first;", ";omega"]).lacks(&["second;", ";alpha"]);
}

#[test]
fn a_library_in_the_place_of_a_closed_one_has_its_own_names() {
    let bench = Bench::new();
    let order = bench.run(
        "named alpha first -shared -fPIC; named omega second -shared -fPIC
         gcc $P/reopens.c -o reopens; tison record -e task-clock:u ./reopens ./first ./second
         tison script -F ip,sym | grep -Eo 'alpha|omega' | uniq",
    );
    assert_eq!(order, "alpha\nomega\n");
}

#[test]
fn the_vdso_and_the_plt_have_names_and_callers() {
    let bench = Bench::new();
    // A stub is one instruction, which a run's samples can all miss.
    bench.run(
        "gcc -O2 -g -fno-builtin $P/stubs.c -o stubs
        for run in $(seq 50); do
            tison record -e task-clock:u -g -F 4000 ./stubs
            tison script -G -F ip,sym >leaves
            if grep -q strcmp@plt leaves; then break; fi
        done",
    );
    let vdso = if cfg!(target_arch = "x86_64") { ";__vdso_" } else { ";__kernel_" };
    let stacks = bench.stacks();
    stacks.has(&[";_start;", ";ask_time;", vdso], 0.2).lacks(&["[vdso]"]);
    stacks.has(&[";_start;", ";compare;strcmp@plt"], 1e-6);
}

#[test]
fn a_recording_reads_the_same_after_its_binary_has_changed_or_gone() {
    for build_id in BUILD_IDS {
        let bench = Bench::new();
        let read = "tison report; tison report -g none -s srcline; tison script -F +srcline";
        bench.run(&format!(
            "named alpha app {build_id}; named omega other {build_id}; tison record -e task-clock:u -g ./app"
        ));
        let before = bench.run(read);
        assert!(before.contains("alpha") && before.contains("spin.h:7"), "{before}");
        for change in ["cat other >app", "mv other app", "rm app"] {
            assert_eq!(bench.run(&format!("{change}; {read}")), before, "{change}");
        }
    }
}

#[test]
fn a_recording_reads_the_same_where_none_of_its_binaries_are() {
    let bench = Bench::new();
    bench.run("mkdir empty; gcc -O2 -g -fno-builtin $P/stubs.c -o stubs; tison record -e task-clock:u -g ./stubs");
    for command in ["report", "report -g none -s dso,srcline", "script -F +srcline", "flamegraph"] {
        let here = bench.run(&format!("tison {command}"));
        assert!(here.contains("stubs"), "{here}");
        assert_eq!(bench.run(&format!("tison {command} --symfs empty")), here, "{command}");
    }
}

#[test]
fn a_binary_that_changes_during_the_run_keeps_its_names() {
    for build_id in BUILD_IDS {
        let bench = Bench::new();
        bench.run(&format!("named alpha first {build_id}; named omega second {build_id}"));
        for change in ["cat second >app", "cp second new; mv new app", "rm app"] {
            bench.run(&format!(
                "cp first app; tison record -e task-clock:u -g sh -c './app; {change}'"
            ));
            bench.stacks().has(&[";alpha"], 0.7).lacks(&["omega"]);
        }
    }
}

#[test]
fn two_programs_that_ran_from_one_inode_are_told_apart_or_left_unnamed() {
    let bench = Bench::new();
    let record = |flags| {
        bench.run(&format!(
            "named alpha app {flags}; named omega other {flags}
             tison record -e task-clock:u -g sh -c './app; cat other >app; ./app'"
        ));
        bench.stacks()
    };
    record(BUILD_IDS[0]).has(&[";alpha"], 0.3).has(&[";omega"], 0.3);
    record(BUILD_IDS[1]).lacks(&["alpha"]).lacks(&["omega"]);
    assert_eq!(bench.reason(""), "file_changed");
    let tables = bench.run(
        "named alpha app -Wl,--build-id=none
         tison top --stdio --since-start -d60 sh -c './app; sleep 0.5; cat other >app; ./app'",
    );
    assert!(tables.contains(" app ") && !tables.contains("alpha"), "{tables}");
}

#[test]
fn a_large_binary_overwritten_during_the_run_never_gets_the_new_names() {
    let bench = Bench::new();
    bench.run("named alpha app -DLARGE; named omega other -DLARGE; tison record -e task-clock:u -g sh -c './app; sleep 0.3; cat other >app'");
    bench.stacks().lacks(&["omega"]);
    assert_eq!(bench.reason(""), "file_changed");
    // The build that ran still fits the recording.
    bench.run("named alpha app -DLARGE");
    bench.stacks().has(&[";alpha"], 0.7);
}

#[test]
fn a_binary_replaced_before_attaching_is_read_through_its_process() {
    for build_id in BUILD_IDS {
        let mut bench = Bench::new();
        let Some(nobody) = bench.as_nobody() else { return };
        bench.run(&format!("named alpha app {build_id}; named omega other {build_id}"));
        let pid = bench.start(&format!("{nobody} ./app forever"));
        bench.run(&format!(
            "mv other app; {nobody} ./tison record -e task-clock:u -g -p {pid} sleep 0.2"
        ));
        bench.stacks().has(&[";main;alpha"], 0.9);
    }
}

#[test]
fn a_library_deleted_before_attaching_is_read_from_memory_or_through_map_files() {
    let mut bench = Bench::new();
    let Some(nobody) = bench.as_nobody() else { return };
    bench.run(
        "named alpha lib.so -shared -fPIC; named omega other -shared -fPIC; gcc ./lib.so -o app",
    );
    let pid = bench.start(&format!("{nobody} ./app forever"));
    bench.run(&format!(
        "mv other lib.so; {nobody} ./tison record -e task-clock:u -g -p {pid} sleep 0.1"
    ));
    bench.stacks().has(&[";main;alpha"], 0.9).lacks(&["omega"]);
    bench.run(&format!("tison record -e task-clock:u -g -p {pid} sleep 0.2"));
    bench.stacks().has(&[";main;alpha"], 0.9);
}

#[test]
fn a_stream_has_no_names_of_its_own_and_refuses_a_rebuilt_binary() {
    for build_id in BUILD_IDS {
        let bench = Bench::new();
        bench.run(&format!(
            "named alpha app {build_id}; tison record -e task-clock:u -g -o - ./app >perf.data"
        ));
        bench.stacks().has(&[";alpha"], 0.8);
        bench.run(&format!("named omega other {build_id}; cat other >app"));
        bench.stacks().lacks(&["omega"]);
        assert_eq!(bench.reason(""), "file_changed");
    }
}

#[test]
fn a_program_and_its_debug_file_are_found_in_another_namespace() {
    if tool("unshare").is_none() {
        return;
    }
    let bench = Bench::new();
    bench.run(
        "mkdir inside; named omega inside/app; named alpha app
         objcopy --only-keep-debug app app.debug; objcopy -S --add-gnu-debuglink=app.debug app
         tison record -e task-clock:u -g unshare -rmpf sh -c 'mount -t tmpfs none inside; mv app app.debug inside; inside/app'",
    );
    bench.stacks().has(&[";main;alpha;count"], 0.6).lacks(&["omega"]);
}

#[test]
fn code_that_was_deleted_copied_or_mapped_from_an_archive_has_its_names() {
    let bench = Bench::new();
    bench.run(
        "gcc -O2 -DLIBRARY -shared -fPIC $P/moved.c -o library; gcc -O2 $P/moved.c -o app
         { head -c 65536 /dev/zero; cat library; } >archive",
    );
    for way in ["unlinked", "memfd", "copied", "embedded"] {
        bench.scratch.tison_as_user(&["record", "-g", "./app", way]).success();
        bench.stacks().has(&[";_start;", ";main;moved "], 0.8);
    }
}
