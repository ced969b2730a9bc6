//! Debug files from elfutils' real server, and from servers that misbehave.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use tison_binary::Search;
use tison_debuginfod::{Client, Settings};

use super::{Bench, Folded};
use crate::support::tool;

/// A recording of a stripped program, whose whole form is in `served/`. Gives its build-id.
fn with_stripped_recording() -> (Bench, String) {
    let bench = Bench::new();
    let id = bench.run("mkdir served; named alpha served/app; strip served/app -o app; tison record -e task-clock:u -g ./app; tison buildid-list -i app");
    (bench, id.trim().into())
}

/// Variables that send requests to `urls` and nowhere else, and keep the cache in the scratch folder.
fn variables(urls: &str) -> String {
    format!(
        "export DEBUGINFOD_URLS='{urls}' no_proxy=127.0.0.1 NO_PROXY=127.0.0.1; unset XDG_CACHE_HOME DEBUGINFOD_CACHE_PATH"
    )
}

/// A server on loopback that gives `answer` to requests about `id`, keeps that connection open,
/// and has no other file. Gives its URL and the count of those requests.
fn serve(id: &str, answer: Vec<u8>) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let id = id.to_owned();
    let count = Arc::clone(&requests);
    thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            count.fetch_add(request.contains(&id).into(), Ordering::SeqCst);
            let _ = stream.write_all(&if request.contains(&id) {
                answer.clone()
            } else {
                response(404, b"")
            });
            open.push(stream);
        }
    });
    (url, requests)
}

fn response(status: u16, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

#[test]
fn the_real_server_gives_debug_files_and_executables_into_elfutils_cache() {
    if ["debuginfod", "debuginfod-find", "unshare", "nsenter", "ip"].map(tool).contains(&None) {
        return;
    }
    let (mut bench, id) = with_stripped_recording();
    // The server listens on every interface, so it gets a network that has only loopback.
    let server = bench.start("unshare -rn sh -c 'ip link set lo up; echo; exec debuginfod -d :memory: -F served >log 2>&1'");
    let prelude = format!(
        "{}; near() {{ nsenter -t {server} -U -n --preserve-credentials \"$@\"; }}",
        variables("http://127.0.0.1:8002/")
    );
    let run = |script: &str| bench.run(&format!("{prelude}; {script}"));
    run(&format!(
        "for try in {{1..600}}; do rm -rf .cache; near debuginfod-find debuginfo {id} && break; sleep 0.05; done"
    ));
    // Its download serves where the server cannot be reached. A folder without files stands in.
    let offline = "DEBUGINFOD_URLS=file://$PWD/nothing tison";
    Folded(run(&format!("{offline} collapse"))).has(&[";main;alpha;count"], 0.8);

    Folded(run("rm -r .cache; near $TISON collapse --no-debuginfod")).lacks(&["alpha"]);
    run("test ! -e .cache");
    Folded(run("near $TISON collapse")).has(&[";main;alpha;count"], 0.8);
    run(&format!(
        "cmp served/app $(DEBUGINFOD_URLS=file://$PWD/nothing debuginfod-find debuginfo {id})"
    ));

    // Unwinding after the run needs the program itself.
    let stacks = run(
        "tison record -e task-clock:u -g --keep-stacks ./app; rm -r app .cache; near $TISON collapse",
    );
    Folded(stacks).has(&[";_start;", ";main;alpha;count"], 0.8);
    run(&format!("cmp served/app .cache/debuginfod_client/{id}/executable"));

    // Both clients keep a source file under one name.
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/names/spin.h");
    let theirs = run(&format!("near debuginfod-find source {id} {source}"));
    let cache = bench.scratch.path(".cache/debuginfod_client");
    let ours = fetch_source(Settings::new("file:///nothing", cache), &id, source);
    assert_eq!(ours.as_deref(), Some(theirs.trim().as_ref()));
}

fn fetch_source(settings: Settings, id: &str, source: &str) -> Option<std::path::PathBuf> {
    let search =
        Search { server: Some(Arc::new(Client::new(settings, |_| ()))), ..Search::default() };
    search.fetch_source("app".as_ref(), &hex::decode(id).unwrap(), source)
}

#[test]
fn a_source_file_is_asked_for_by_its_escaped_path() {
    let bench = Bench::new();
    let (url, _) = serve("/buildid/abcd/source/my%20dir/a%2Bb.c ", response(200, b"int x;"));
    let fetch =
        |source| fetch_source(Settings::new(&url, bench.scratch.path("cache")), "abcd", source);
    assert_eq!(fs::read(fetch("/my dir/a+b.c").unwrap()).unwrap(), b"int x;");
    assert_eq!(fetch("/other.c"), None);
}

#[test]
fn recording_never_asks_and_a_miss_is_remembered() {
    let (bench, id) = with_stripped_recording();
    let (url, requests) = serve(&id, response(404, b""));
    let requests_after = |script: &str| {
        bench.run(&format!("{}; {script}", variables(&url)));
        requests.load(Ordering::SeqCst)
    };
    assert_eq!(requests_after("tison record -e task-clock:u -g ./app; test ! -e .cache"), 0);
    assert_eq!(requests_after("tison report; tison script"), 1);
    assert_eq!(requests_after("echo 0 >.cache/debuginfod_client/cache_miss_s; tison report"), 2);
}

#[test]
fn a_server_whose_files_must_be_signed_is_not_asked() {
    let (bench, id) = with_stripped_recording();
    let file = fs::read(bench.scratch.path("served/app")).unwrap();
    let (strict, requests) = serve(&id, response(200, &file));
    let (lax, _) = serve(&id, response(200, &file));
    let urls = variables(&format!("ima:enforcing {strict} ima:ignore {lax}"));
    let ran = bench.try_run(&format!("{urls}; tison collapse"));
    assert_eq!(ran.stderr.matches("warning: debuginfod").count(), 1, "{}", ran.stderr);
    assert!(ran.stderr.contains("must be signed"), "{}", ran.stderr);
    assert_eq!(requests.load(Ordering::SeqCst), 0);
    Folded(ran.success()).has(&[";alpha"], 0.8);
}

#[test]
fn a_server_that_misbehaves_is_reported_and_the_next_one_serves() {
    let (bench, id) = with_stripped_recording();
    bench.run("named omega other");
    let [right, wrong] = ["served/app", "other"]
        .map(|name| response(200, &fs::read(bench.scratch.path(name)).unwrap()));
    let (good, _) = serve(&id, right.clone());
    for (answer, limit, complaint) in [
        (wrong, "", "another build-id"),
        (response(200, b"<html>Please sign in</html>"), "", "another build-id"),
        (response(503, b""), "", "status 503"),
        (Vec::new(), "DEBUGINFOD_TIMEOUT=1", "too little for 1 s"),
        (right[..2000].to_vec(), "DEBUGINFOD_MAXTIME=1", "over 1 s"),
        (response(200, &[0; 200_000]), "DEBUGINFOD_MAXSIZE=100000", "over 100000 bytes"),
    ] {
        let urls = variables(&format!("{} {good}", serve(&id, answer).0));
        let ran = bench.try_run(&format!("{urls}; rm -rf .cache; {limit} tison collapse"));
        assert!(ran.stderr.contains(complaint), "{complaint}: {}", ran.stderr);
        Folded(ran.success()).has(&[";alpha"], 0.8).lacks(&["omega"]);
    }
    let error = bench
        .try_run(&format!("{}; DEBUGINFOD_TIMEOUT=soon tison report", variables(&good)))
        .failure();
    assert!(error.contains("DEBUGINFOD_TIMEOUT: `soon` is not a whole number"), "{error}");
}
