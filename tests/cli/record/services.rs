//! Attaching to a service: by its master, its pids or its name.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{hits, summary, wait_until, with_split};
use crate::support::{Scratch, TISON, root, tool};

/// A process group, which ends with this.
struct Service(Child);

impl Service {
    fn start(mut command: Command) -> Self {
        Self(command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn children(&self) -> Vec<String> {
        let list = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.0.id()));
        list.unwrap().split_whitespace().map(String::from).collect()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        self.0.wait().unwrap();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Records the master with each sampler while `load` runs again and again, and checks that the
/// process whose command line has `worker` takes most of the time.
fn the_workers_have_the_time(
    scratch: &Scratch,
    service: &Service,
    worker: &str,
    mut load: impl FnMut(),
) {
    for sampler in ["perf", "ptrace"] {
        let file = format!("{sampler}.data");
        let master = service.0.id().to_string();
        let flags = ["record", "-gF999", "--sampler", sampler, "-o", &file, "-p", &master, "cat"];
        let mut command = scratch.command(TISON, &flags);
        let recorder = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // The file appears once the recorder has attached.
        wait_until(|| scratch.path(&file).exists());
        wait_until(|| {
            load();
            super::samples_so_far(scratch, &file) >= 50
        });
        let said = String::from_utf8(recorder.wait_with_output().unwrap().stderr).unwrap();
        assert!(said.contains("that the target had already started"), "{said}");
        let flags =
            ["report", "-i", &file, "--sort", "cmdline", "-g", "none", "--no-children", "-q"];
        let table = scratch.tison(&flags).success();
        let lines = table.lines().filter(|line| line.contains(worker));
        let share: f64 =
            lines.map(|line| line.split('%').next().unwrap().trim().parse::<f64>().unwrap()).sum();
        assert!(share > 60.0, "{sampler}: {said}{table}");
    }
}

fn fetch(port: u16) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream
        .write_all(
            b"GET /page HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\nConnection: close\r\n\r\n",
        )
        .unwrap();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).unwrap();
    assert!(answer.starts_with(b"HTTP/1.1 200"));
}

fn await_workers(service: &Service, port: u16) {
    wait_until(|| service.children().len() >= 2 && TcpStream::connect(("127.0.0.1", port)).is_ok());
}

#[test]
fn nginx() {
    let Some(nginx) = tool("nginx") else { return };
    let scratch = Scratch::new();
    let port = free_port();
    let places =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path .;"));
    let settings = format!(
        "daemon off; pid pid; worker_processes 2; events {{}} http {{ access_log off; {} gzip on;
         gzip_types *; server {{ listen 127.0.0.1:{port}; root .; }} }}",
        places.concat()
    );
    fs::write(scratch.path("nginx.conf"), settings).unwrap();
    scratch.shell("seq 200000 >page").success();
    let service =
        Service::start(scratch.command(nginx, &["-p", ".", "-e", "log", "-c", "nginx.conf"]));
    await_workers(&service, port);
    the_workers_have_the_time(&scratch, &service, "nginx: worker process", || fetch(port));
}

#[test]
fn gunicorn() {
    let Some(gunicorn) = tool("gunicorn") else { return };
    let scratch = Scratch::new();
    let port = free_port();
    let app =
        "def app(request, start):\n start('200 OK', [])\n return [b'%d' % sum(range(999999))]";
    fs::write(scratch.path("app.py"), app).unwrap();
    let address = format!("127.0.0.1:{port}");
    let service = Service::start(scratch.command(gunicorn, &["-w2", "-b", &address, "app:app"]));
    await_workers(&service, port);
    the_workers_have_the_time(&scratch, &service, "app:app", || fetch(port));
    let table = scratch.tison(&["report", "-i", "perf.data", "--sort", "tgid", "-q", "-g", "none"]);
    assert!(
        service.children().iter().any(|worker| table
            .stdout
            .trim_start()
            .lines()
            .next()
            .unwrap()
            .contains(worker))
    );
}

#[test]
fn postgresql() {
    let (Some(()), Some(config)) = (root(), tool("pg_config")) else { return };
    let scratch = Scratch::new();
    let programs = scratch.run(config, &["--bindir"]).success();
    let port = free_port();
    let as_nobody = |line: &str| {
        let line = format!(
            "exec setpriv --reuid=65534 --regid=65534 --clear-groups {}/{line}",
            programs.trim()
        );
        scratch.command("sh", &["-c", &line])
    };
    crate::support::run(&mut as_nobody("initdb -N -U tester data")).success();
    let service =
        Service::start(as_nobody(&format!("postgres -D data -h 127.0.0.1 -p {port} -k ''")));
    let query = || {
        let count = "-c 'select count(*) from generate_series(1, 1000000)'";
        as_nobody(&format!("psql -h 127.0.0.1 -p {port} -U tester postgres {count}"))
            .output()
            .unwrap()
            .status
            .success()
    };
    wait_until(query);
    the_workers_have_the_time(&scratch, &service, "postgres: tester postgres", || assert!(query()));
    // Its children have sessions of their own, and it leaves shared memory behind when it is killed.
    crate::support::run(&mut as_nobody("pg_ctl -D data -m immediate stop")).success();
}

#[test]
fn processes_are_found_by_master_pids_or_name() {
    let scratch = with_split();
    let name = format!("w{}", std::process::id());
    fs::copy(scratch.path("split"), scratch.path(&name)).unwrap();
    let line = format!("./{name} 600000 & ./{name} 600001 & wait");
    let service = Service::start(scratch.command("sh", &["-c", &line]));
    let is_running =
        |pid: &String| fs::read_to_string(format!("/proc/{pid}/comm")).unwrap().trim() == name;
    wait_until(|| service.children().iter().filter(|pid| is_running(pid)).count() == 2);
    let workers = service.children().join(" ");
    // Lasts until each worker has had another 50 ms.
    let ticks = "$(cut -d\\  -f14 /proc/$pid/stat)";
    let timer = format!(
        "for pid in {workers}; do end=$(({ticks} + 5)); until (({ticks} >= end)); do sleep 0.01; done; done"
    );
    fs::write(scratch.path("timer"), timer).unwrap();
    let tison = |words: &str| summary(scratch.shell(&format!("$TISON {words} bash timer")));

    let master = service.0.id();
    for target in [master.to_string(), workers.clone(), format!("'{workers}'"), name.clone()] {
        let said = tison(&format!("record -p {target}"));
        assert_eq!(said.contains("includes 2 processes"), target == master.to_string(), "{said}");
        let table = scratch.tison(&["report", "--sort", "cmdline"]).success();
        assert!(
            [600_000, 600_001].iter().all(|it| table.contains(&format!("./{name} {it}"))),
            "{table}"
        );
        let folded = scratch.tison(&["collapse", "--cmdline"]).success();
        assert!(folded.contains(&format!("./{name}_600001;{name}")), "{folded}");
    }
    assert!(!tison(&format!("record --no-inherit -p {master}")).contains("includes"));
    assert_eq!(hits(&scratch, "spin"), 0);
    assert!(tison(&format!("stat -p {master}")).contains("includes 2 processes"));
    let error = scratch.tison(&["record", "-p", "no such name"]).failure();
    assert!(error.contains("no process called `no such name`"), "{error}");
}
