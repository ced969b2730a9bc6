//! Python frames. How many samples are held depends on the machine's load, so these tests ask for
//! few stacks with Python frames, and for no wrong one.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Scratch, TISON, run, tool};

const PYTHON: &str = "/usr/bin/python3";
const SCRIPT: &str = "import sys, time, zlib
def squeeze():
    zlib.compress(bytes(range(256)) * 4000)
def count():
    sum(i * i for i in range(50_000))
def doze():
    time.sleep(float(sys.argv[2]))
while time.process_time() < float(sys.argv[1]):
    squeeze()
    count()
doze()
";
const SQUEEZE: &str = ";<module> (app.py);squeeze (app.py);";

fn check_shapes(python: Option<PathBuf>, flags: &[&str]) {
    let Some(python) = python else { return };
    let mut check = Command::new(PYTHON);
    check
        .args(["-B", "-m", "bench.python_truth", "-F499"])
        .args(flags)
        .args(["--", TISON, "0.5", "10"]);
    let ran = run(check.arg(python).current_dir(env!("CARGO_MANIFEST_DIR")));
    assert!(ran.status.success(), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn no_stack_of_debians_python_is_false() {
    check_shapes(tool("python3").map(|_| PYTHON.into()), &["--all-user"]);
}

#[test]
fn no_stack_of_an_old_python_is_false_through_ptrace() {
    check_shapes(tool("conda-python3.9"), &["--sampler", "ptrace"]);
}

#[test]
fn no_stack_of_a_free_threaded_python_is_false() {
    check_shapes(tool("conda-python3.14t"), &["--all-user"]);
}

fn with_script() -> Option<Scratch> {
    let scratch = tool("python3").map(|_| Scratch::new())?;
    fs::write(scratch.path("app.py"), SCRIPT).unwrap();
    Some(scratch)
}

#[test]
fn views_show_functions_and_lines_without_the_interpreter() {
    let Some(scratch) = with_script().filter(|_| tool("perf").is_some()) else { return };
    scratch.tison_as_user(&["record", "-gF499", PYTHON, "app.py", "1.5", "0"]).success();
    let shell = |line: &str| scratch.shell(line).success();
    let folded = shell("$TISON collapse");
    assert!(folded.lines().any(|it| it.contains(SQUEEZE) && it.contains(";deflate")), "{folded}");
    assert!(folded.contains(";count (app.py);count.<locals>.<genexpr> (app.py) "), "{folded}");
    assert!(!folded.contains("_PyEval_EvalFrameDefault"), "{folded}");
    let all = shell("$TISON collapse --interpreter-frames");
    assert!(all.contains(";squeeze (app.py);_PyEval_EvalFrameDefault"), "{all}");

    let lines = shell("$TISON report --stdio --no-children -g none --sort srcline");
    assert!(lines.contains("app.py:5"), "{lines}");
    let listing = shell("$TISON annotate --stdio squeeze");
    let hot = listing.lines().find(|line| line.contains("zlib.compress(")).expect(&listing);
    assert!(hot.split_whitespace().next().unwrap().parse::<f64>().unwrap() > 90.0, "{listing}");
    let changed = shell("echo >>app.py; $TISON annotate --stdio squeeze");
    assert!(!changed.contains("zlib.compress(") && changed.contains("has changed"), "{changed}");

    let count = |tool| shell(&format!("{tool} script -f -G -F tid | wc -l"));
    assert_eq!(count("perf"), count("$TISON"));
    assert!(shell("perf script -f").contains("[python] squeeze"));
}

#[test]
fn a_python_that_was_asleep_before_the_recording_has_its_line() {
    let Some(scratch) = with_script() else { return };
    for sampler in ["perf", "ptrace"] {
        let line = format!(
            "{PYTHON} app.py 0 60 & trap 'kill $!' EXIT
             until grep -q sleep /proc/$!/wchan; do sleep 0.05; done
             $TISON record --wall --sampler {sampler} -p $! sleep 1 && $TISON collapse"
        );
        let folded = scratch.shell(&line).success();
        let is_true =
            |it: &str| it.contains(";<module> (app.py);doze (app.py);") && it.contains("a timer]");
        assert!(folded.lines().any(is_true), "{folded}");
    }
}

#[test]
fn top_a_job_and_a_merged_file_have_them_too() {
    let Some(scratch) = with_script() else { return };
    let table =
        scratch.shell(&format!("$TISON top --stdio -gF499 -d60 {PYTHON} app.py 1 0")).success();
    assert!(table.contains("<genexpr>"), "{table}");
    let rank = "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0";
    scratch.shell(&format!("{rank} $TISON record -gF499 -o job {PYTHON} app.py 1 0")).success();
    assert!(scratch.shell("$TISON collapse job").success().contains(SQUEEZE));
    let merged = scratch.shell("$TISON merge job -o all.tison && $TISON collapse all.tison");
    assert!(merged.success().contains(SQUEEZE));
}

#[test]
fn an_unknown_version_gets_native_stacks_and_one_line() {
    let scratch = Scratch::new();
    let program = "const long Py_Version = 0x036300f0; char _PyRuntime[4096];
        __attribute__((noipa)) void _PyEval_EvalFrameDefault(void) { for (volatile int i = 0; i < 3e8; i++); }
        int main(void) { _PyEval_EvalFrameDefault(); return 0; }";
    fs::write(scratch.path("future.c"), program).unwrap();
    let ran = scratch.shell(
        "gcc -rdynamic future.c -o python3.99 && $TISON record -g ./python3.99 && $TISON collapse",
    );
    assert_eq!(
        ran.stderr.matches("python3.99 has only native stacks").count(),
        1,
        "{}",
        ran.stderr
    );
    assert!(ran.success().contains(";main;_PyEval_EvalFrameDefault "));
}
