//! Outputs, and the files that were there before.

use std::fs;

use super::recorded;

#[test]
fn a_picture_displaces_no_recording() {
    let scratch = recorded();
    let first = fs::read(scratch.path("perf.data")).unwrap();
    for name in ["perf-1.data", "perf-2.data"] {
        let ran = scratch.tison(&["flamegraph", "--", "./split", "100"]);
        assert!(ran.status.success() && ran.stderr.contains(name), "{}", ran.stderr);
    }
    assert!(fs::read(scratch.path("perf.data")).unwrap() == first);
    assert_eq!(scratch.shell("echo perf*").success(), "perf-1.data perf-2.data perf.data\n");
}

#[test]
fn no_output_replaces_a_program_or_an_input() {
    let scratch = recorded();
    let make = "echo ./split >job; chmod +x job; echo 'a;b 1' >input; ln -s split link
        $TISON merge perf.data -o merged";
    scratch.shell(make).success();
    let contents = || scratch.shell("cksum *").success();
    let before = contents();
    for arguments in [
        "flamegraph -o split -- ./split",
        "flamegraph -o link -- ./split",
        "flamegraph -o job -- ./job",
        "flamegraph -o input -- ./split 1 --data=input",
        "flamegraph -o input <input",
        "record -o split ./split",
        "record -o input ./split 1 input",
        "stat -o split ./split",
        "stat -o input ./split 1 <input",
        "report --html split",
        "report --kallsyms input --html input",
        "flamegraph --kallsyms input -i perf.data -o input",
        "export --format pprof -o split",
        "diff --html job --before ./job --after true",
        "diff -o input --before true --after './split 1 <input'",
        "merge merged -o merged",
    ] {
        let message = scratch.shell(&format!("$TISON {arguments}")).failure();
        assert!(message.contains("would overwrite"), "{arguments}: {message}");
    }
    assert_eq!(contents(), before);
}

#[test]
fn an_output_that_fails_leaves_the_earlier_file() {
    let scratch = recorded();
    let make = "echo earlier | tee plain real >twin; ln -s real link; ln twin hard";
    scratch.shell(make).success();
    let contents = || scratch.shell("ls -A; cksum *").success();
    let before = contents();
    for arguments in [
        "flamegraph -o plain",
        "flamegraph -o link",
        "flamegraph -o hard",
        "flamegraph -o new",
        "report --html plain",
        "export --format speedscope -o plain",
        "diff perf.data perf.data -o plain",
        "list -o plain",
    ] {
        let message = scratch.shell(&format!("ulimit -f 0; $TISON {arguments}")).failure();
        assert!(message.contains("File too large"), "{arguments}: {message}");
    }
    scratch.shell("ulimit -f 0; $TISON stat -o plain true").failure();
    assert_eq!(contents(), before);
}

#[test]
fn an_output_keeps_links_and_modes_and_can_be_a_stream() {
    let scratch = recorded();
    let line = "set -e; umask 022; echo earlier | tee real twin >log; chmod 640 real
        ln -s real link; ln -s absent dangling; ln twin hard; mkfifo pipe; cat pipe >piped &
        for name in link dangling hard pipe; do $TISON flamegraph -o $name; done; wait
        $TISON flamegraph -o /dev/stdout >>log; tail -n+2 log >appended
        for name in absent twin piped appended; do cmp real $name; done
        head -c5 real; echo; head -1 log; stat -c %A link real absent pipe";
    let expected = "<?xml\nearlier\nlrwxrwxrwx\n-rw-r-----\n-rw-r--r--\nprw-r--r--\n";
    assert_eq!(scratch.shell(line).success(), expected);
}
