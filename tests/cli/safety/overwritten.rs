//! Files that are overwritten while tison has them mapped.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use tison_binary::{Binary, Detail, ElfSymbolizer, Search};

use crate::support::{Scratch, TISON};

#[test]
fn a_library_that_is_overwritten_gives_no_more_names() {
    let scratch = Scratch::new();
    // Small files are copied, and not mapped.
    let build = "for name in alpha omega; do
        echo \"char padding[4 << 20] = {1}; void $name(void) {} void ${name}_2(void) {}\" >$name.c
        gcc -g -shared -o $name.so $name.c; done";
    scratch.shell(build).success();
    let path = scratch.path("library.so");
    let truncate = |path: &Path| drop(File::create(path).unwrap());
    let copy = |path: &Path| _ = fs::copy(scratch.path("omega.so"), path).unwrap();
    for overwrite in [&truncate as &dyn Fn(&Path), &copy] {
        fs::copy(scratch.path("alpha.so"), &path).unwrap();
        let (binary, _) = Binary::open(&path, &path).unwrap();
        let mut symbolizer =
            ElfSymbolizer::new(Some(Arc::new(binary)), &path, None, &Search::default());
        let [first, second] = ["alpha", "alpha_2"].map(|it| symbolizer.symbol_address(it).unwrap());
        let resolved = symbolizer.resolve_address(first, Detail::Lines).unwrap();
        assert_eq!(&*resolved.frames[0].name, "alpha");
        overwrite(&path);
        assert_eq!(symbolizer.resolve_address(second, Detail::Lines), None);
        assert!(!symbolizer.has_binary());
    }
}

#[test]
fn a_recording_that_is_overwritten_is_an_error_and_no_crash() {
    let scratch = Scratch::new();
    // The text of so many samples is far more than a pipe holds, so its writer waits half-way.
    let work = "for _ in $(seq 100); do /bin/true; done";
    scratch
        .tison(&["record", "-e", "page-faults", "-c1", "-o", "first", "sh", "-c", work])
        .success();
    for overwrite in [": >perf.data", "cp first perf.data"] {
        scratch.shell("cp first perf.data").success();
        let mut command = scratch.command(TISON, &["report", "-D"]);
        let mut reader = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        reader.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        scratch.shell(overwrite).success();
        let ended = reader.wait_with_output().unwrap();
        let message = String::from_utf8_lossy(&ended.stderr);
        assert_eq!(ended.status.code(), Some(1), "{overwrite}: {}: {message}", ended.status);
        assert!(message.contains("overwritten while it was read"), "{message}");
    }
}
