//! Whom `record` samples. Other people's processes are only ever sampled without stacks.

use std::fs;
use std::io::Read;
use std::process::{Child, Stdio};

use tison_format::{FileIdentity, Reader, Record};

use super::{header_of, hits, perfs_read, samples_in, summary, wait_until, with_mounts};
use crate::support::{Scratch, TISON, root, skip, tool};

const FAULTS: [&str; 4] = ["record", "-e", "page-faults:u", "-c1"];

fn with_crowd() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("crowd.c", &["-pthread"]);
    scratch
}

fn with_root() -> Option<Scratch> {
    root().map(|()| with_crowd())
}

/// Starts a shell line that runs `crowd threads`, and returns when they all exist.
fn gather(scratch: &Scratch, line: &str) -> Child {
    let mut command = scratch.command("sh", &["-c", line]);
    let mut crowd = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    crowd.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    crowd
}

/// Records page faults with `flags` while the crowds run to their end.
fn attach(scratch: &Scratch, flags: &[&str], crowds: &mut [Child]) {
    let mut recorder =
        scratch.command(TISON, &[&FAULTS[..], &["-q"], flags].concat()).spawn().unwrap();
    wait_until(|| scratch.path("perf.data").exists() || recorder.try_wait().unwrap().is_some());
    crowds.iter_mut().for_each(|crowd| assert!(crowd.wait().unwrap().success()));
    assert!(recorder.wait().unwrap().success());
}

#[test]
fn two_thousand_threads_are_all_sampled_when_launched_or_attached_to() {
    let scratch = with_crowd();
    let mut crowds =
        [1990, 10].map(|count| gather(&scratch, &format!("exec ./crowd threads {count} 0")));
    attach(&scratch, &["-p", &format!("{},{}", crowds[0].id(), crowds[1].id())], &mut crowds);
    assert_eq!(hits(&scratch, "fault"), 6000);
    scratch.tison(&[&FAULTS[..], &["./crowd", "threads", "2000", "0"]].concat()).success();
    assert_eq!(hits(&scratch, "fault"), 6000);
}

#[test]
fn short_lived_processes_all_have_names_unless_left_out() {
    let scratch = with_crowd();
    scratch.tison(&[&FAULTS[..], &["./crowd", "processes", "500", "0"]].concat()).success();
    assert_eq!(hits(&scratch, "fault"), 1500);
    scratch.tison(&[&FAULTS[..], &["-i", "./crowd", "processes", "5", "0"]].concat()).success();
    assert!(hits(&scratch, "fault") == 0 && samples_in(&scratch, "perf.data") > 10);
}

#[test]
fn chosen_threads_are_sampled_alone_and_their_mappings_have_build_ids() {
    let scratch = Scratch::new();
    scratch.compile("crowd.c", &["-pthread", "-Wl,--build-id=0x0123456789abcdef"]);
    let mut crowd = [gather(&scratch, "exec ./crowd threads 5 0")];
    let entries = fs::read_dir(format!("/proc/{}/task", crowd[0].id())).unwrap();
    let threads: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    attach(&scratch, &["-t", &threads[1..3].join(",")], &mut crowd);
    assert_eq!(hits(&scratch, "fault"), 6);
    let header = header_of(&scratch);
    let identity =
        Reader::open(&scratch.path("perf.data")).unwrap().flatten().find_map(|record| match header
            .decode(&record)
        {
            Ok(Record::Mmap(mmap)) if mmap.path.ends_with(b"/crowd") => Some(mmap.identity),
            _ => None,
        });
    assert_eq!(
        identity,
        Some(FileIdentity::BuildId(0x0123_4567_89ab_cdef_u64.to_be_bytes().into()))
    );
    perfs_read(&scratch, samples_in(&scratch, "perf.data"));
}

#[test]
fn a_users_processes_are_sampled_and_no_others() {
    let Some(scratch) = with_root() else { return };
    let uid = (3_000_000 + std::process::id()).to_string();
    assert!(scratch.tison(&["record", "-u", &uid]).failure().contains("no processes"));
    let theirs = format!("exec setpriv --reuid={uid} ./crowd threads 4 0");
    let mut crowds =
        [&theirs, &theirs, "exec ./crowd threads 5 0"].map(|line| gather(&scratch, line));
    attach(&scratch, &["-u", &uid], &mut crowds);
    assert_eq!(hits(&scratch, "fault"), 24);
}

#[test]
fn whole_cpus_are_sampled_with_the_names_of_what_started_elsewhere() {
    let Some(_) = tool("pgrep") else { return };
    let Some(scratch) = with_root() else { return };
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus: Vec<_> = (0..1024).filter(|&cpu| allowed.is_set(cpu)).collect();
    let first = cpus[0];
    let last = cpus[cpus.len() - 1];
    // It maps its code on the first CPU, and is moved to the last before its threads start.
    let moved = format!(
        "mkfifo go; taskset -c {first} ./crowd threads 7 0 <go | \
         (read line; taskset -apc {last} $(pgrep -nf '^./crowd threads 7 0'); \
         echo >ready; cat) >/dev/null & (until [ -e ready ]; do sleep 0.01; done) >go; wait"
    );
    for (flags, chosen) in [("-a".to_owned(), None), (format!("-C{last}"), Some(last))] {
        let line = format!("rm -f go ready; cp crowd mine; {}", moved.replace("crowd", "mine"));
        scratch.tison(&[&FAULTS[..], &[&flags, "-m8M", "sh", "-c", &line]].concat()).success();
        let text = scratch.tison(&["script", "-F", "comm,cpu,ip,sym"]).success();
        let ours = text.lines().filter(|line| line.contains(" mine ") && line.ends_with(" fault"));
        assert_eq!(ours.count(), 21, "{flags}");
        assert!(
            chosen.is_none_or(|cpu| text.lines().all(|line| line.contains(&format!("[{cpu:03}]"))))
        );
    }
}

#[test]
fn a_cgroup_is_sampled_alone() {
    let Some(scratch) = with_root() else { return };
    let mounts = fs::read_to_string("/proc/mounts").unwrap();
    let root = mounts
        .lines()
        .find(|line| line.contains(" cgroup2 "))
        .and_then(|line| line.split(' ').nth(1));
    let folder = root.and_then(|root| tempfile::tempdir_in(root).ok());
    let Some(folder) = folder.or_else(|| skip("a writable cgroup2")) else { return };
    let path = folder.path().display();
    let name = folder.path().file_name().unwrap().to_str().unwrap();
    let line = format!("./crowd threads 9 0; echo $$ >{path}/cgroup.procs; ./crowd threads 4 0");
    let ran = scratch.tison(&[&FAULTS[..], &["-G", name, "sh", "-c", &line]].concat());
    fs::remove_dir(folder.keep()).unwrap();
    ran.success();
    assert_eq!(hits(&scratch, "fault"), 12);
}

#[test]
fn few_open_files_cost_the_steering_and_then_name_the_need() {
    let scratch = with_crowd();
    let mut crowd = gather(&scratch, "exec ./crowd threads 99 0");
    let online = scratch.run("getconf", &["_NPROCESSORS_ONLN"]).success();
    let places = 100 * online.trim().parse::<usize>().unwrap();
    let record = |limit, flags| {
        scratch.shell(&format!("ulimit -n {limit}; $TISON record {flags} -p {} true", crowd.id()))
    };
    assert!(summary(record(places + 40, "--overhead 1")).contains("not steered"));
    record(places + 40, "").success();
    let message = record(140, "-e cs,faults").failure();
    assert!(message.contains("about 216"), "{message}");
    crowd.wait().unwrap();
}

#[test]
fn with_one_open_file_for_each_thread_all_of_them_are_sampled() {
    let scratch = with_crowd();
    let mut crowd = gather(&scratch, "exec ./crowd threads 99 0");
    // The command is let go once the events are open, and lasts until the threads have ended.
    let line = format!(
        "ulimit -n 140; exec $TISON {} -g -p {} sh -c 'touch open; read line; true'",
        FAULTS.join(" "),
        crowd.id()
    );
    let mut command = scratch.command("sh", &["-c", &line]);
    command.env("TISON", TISON).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut recorder = command.spawn().unwrap();
    wait_until(|| scratch.path("open").exists() || recorder.try_wait().unwrap().is_some());
    crowd.wait().unwrap();
    let summary = String::from_utf8(recorder.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(hits(&scratch, "fault"), 297, "{summary}");
    perfs_read(&scratch, samples_in(&scratch, "perf.data"));
    let has_one_cpu = scratch.run("getconf", &["_NPROCESSORS_ONLN"]).success() == "1\n";
    assert_eq!(summary.contains("Raise `ulimit -Hn` above"), !has_one_cpu, "{summary}");
}

#[test]
fn counting_the_switches_of_many_threads_says_how_to_fit_the_open_files() {
    let scratch = with_crowd();
    let mut crowd = gather(&scratch, "exec ./crowd threads 99 0");
    let count = |limit, flags| {
        let line =
            format!("ulimit -n {limit}; $TISON stat -e cs:u,faults {flags} -p {} true", crowd.id());
        summary(scratch.shell(&line))
    };
    let refused = count(300, "");
    assert!(
        refused.contains("<not supported>") && refused.contains("add --no-inherit"),
        "{refused}"
    );
    let counted = count(450, "--no-inherit");
    assert!(!counted.contains("<not supported>"), "{counted}");
    crowd.wait().unwrap();
}

#[test]
fn bad_targets_are_named() {
    let scratch = Scratch::new();
    for (flags, cause) in [
        (&["-C", "9999"][..], "online CPUs"),
        (&["-t", "2147483647"], "no process"),
        (&["-u", "no-such-user"], "no user"),
        (&["-G", "a,b"], "2 cgroups for 1 event"),
        (&["-G", "no-such-group"], "cgroup"),
    ] {
        let message = scratch.tison(&[&["record"], flags, &["touch", "ran"]].concat()).failure();
        assert!(message.contains(cause) && !scratch.path("ran").exists(), "{message}");
    }
}

#[test]
fn a_command_is_drawn_without_sys_dev_or_etc() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    let line = "for folder in /sys /dev /etc; do mount -t tmpfs none $folder || exit; done
        $TISON flamegraph -- ./split 100 && cat flamegraph.svg";
    let Some(ran) = with_mounts(&scratch, line) else { return };
    assert!(ran.success().contains("<title>heavy ("));
}
