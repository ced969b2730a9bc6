//! Stacks that reach beyond the kernel's copy. How many samples are held depends on the machine's
//! load, so these tests ask for few whole stacks, and for no wrong one.

use super::{Recorded, with_deep};
use crate::support::{Scratch, tool};

const SOME: f64 = 0.03;

#[test]
fn large_frames_and_deep_recursion_reach_the_root() {
    let scratch = with_deep();
    let tower = format!(";main;{}spin", "recurse;".repeat(1000));
    for (shape, path) in [
        ("megabyte 600", ";main;megabyte;spin"),
        ("threads 600", ";thread;megabyte;spin"),
        ("recurse 600 1000", &tower),
    ] {
        for flags in ["", "-m 512K ", "--sampler ptrace "] {
            let recorded = Recorded::new(&scratch, &format!("-F499 {flags}./deep {shape}"));
            assert!(recorded.whole_share("spin", path) > SOME, "{shape}: {}", recorded.summary);
        }
    }
}

#[test]
fn callers_that_take_turns_above_a_large_frame_are_never_mixed_up() {
    let scratch = with_deep();
    for command in ["./deep turns 1000", "taskset -c 0 ./deep turns 1000"] {
        let recorded = Recorded::new(&scratch, &format!("-F997 {command}"));
        assert!(recorded.whole_share("of_left", ";main;left;megabyte;of_left") > SOME);
        assert!(recorded.whole_share("of_right", ";main;right;megabyte;of_right") > SOME);
    }
}

#[test]
fn what_a_waiting_thread_left_on_its_stack_is_not_taken_for_a_caller() {
    let scratch = Scratch::new();
    scratch.compile("pool.c", &["-DLIBRARY", "-shared", "-fPIC"]);
    std::fs::rename(scratch.path("pool"), scratch.path("libpool.so")).unwrap();
    scratch.compile("pool.c", &["-pthread", "-L.", "-lpool", "-Wl,-rpath,."]);
    let recorded = Recorded::new(&scratch, "./pool");
    assert!(recorded.whole_share("compress", ";work;serve;compress") > 0.0, "{}", recorded.summary);
    let is_true =
        |stack: &&str| *stack == "[truncated];compress" || stack.ends_with(";serve;compress");
    assert_eq!(recorded.under("compress").into_iter().find(|stack| !is_true(stack)), None);
}

#[test]
fn fortran_threads_keep_their_callers_above_large_arrays() {
    let (Some(_), scratch) = (tool("gfortran"), Scratch::new()) else { return };
    scratch.compile("arrays.f90", &["-fopenmp", "-fstack-arrays"]);
    let recorded = Recorded::new(&scratch, "-F499 ./arrays 200");
    assert!(recorded.whole_share("solver::relax", "[OpenMP region 0];solver::relax") > SOME);
}

#[test]
fn top_and_the_ranks_of_a_job_have_them_too() {
    let scratch = with_deep();
    let table = scratch.shell("$TISON top --stdio -g -d60 ./deep megabyte 600").success();
    assert!(table.contains(" main"), "{table}");
    let rank = "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0";
    let line = format!("{rank} $TISON record -g -o job ./deep megabyte 600; $TISON collapse job");
    assert!(scratch.shell(&line).success().contains(";main;megabyte;spin"));
}

#[test]
fn memory_that_may_not_be_read_is_told_of_once() {
    let scratch = with_deep();
    let recorded = Recorded::new(&scratch, "./deep undumpable 300");
    assert_eq!(recorded.whole_share("spin", ";main;"), 0.0);
    let summary = recorded.summary;
    assert_eq!(summary.matches("Not all deep stacks").count(), 1, "{summary}");
    assert!(summary.contains("stop in deep, with callers outside"), "{summary}");
    let top = scratch.tison_as_user(&["top", "--stdio", "-g", "./deep", "undumpable", "300"]);
    assert_eq!(top.stderr.matches("Not all deep stacks").count(), 1, "{}", top.stderr);
}
