//! What a profile of a program will show: names, lines and whole stacks, file by file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value as Json, json};
use tison_binary::{Binary, Coverage, Search};
use tison_profile::printable;

use crate::libraries::with_libraries;

/// Assembly and the compiler's own helpers keep even the best files a little short of all.
const NEARLY_ALL_PERCENT: usize = 80;

/// A program or a library.
pub struct Examined {
    path: PathBuf,
    /// `None` for a library that was not found.
    contents: Option<Contents>,
}

struct Contents {
    coverage: Coverage,
    build_id: Option<String>,
    can_be_unwound: bool,
}

/// The program at `path`, or of that name on PATH, and its libraries.
pub fn examine(path: &Path, search: &Search) -> Result<Vec<Examined>> {
    let (path, program) = open(path).with_context(|| format!("cannot check {}", path.display()))?;
    let files = with_libraries(path, program.with_search(search));
    let examine = |binary: std::sync::Arc<Binary>| Contents {
        coverage: binary.coverage(search),
        build_id: binary.build_id().map(hex::encode),
        can_be_unwound: binary.arch().is_some(),
    };
    Ok(files
        .into_iter()
        .map(|it| Examined { path: it.path, contents: it.binary.map(examine) })
        .collect())
}

fn open(name: &Path) -> Result<(PathBuf, Binary)> {
    let folders = std::env::var_os("PATH").filter(|_| name.parent() == Some(Path::new("")));
    let on_path = folders.iter().flat_map(std::env::split_paths).map(|folder| folder.join(name));
    let found = [name.into()].into_iter().chain(on_path).find(|path: &PathBuf| path.exists());
    let path = found.context("there is no such file; give a program's path")?.canonicalize()?;
    ensure!(path.is_file(), "it is not a file; give a program's path");
    let mut start = Vec::new();
    File::open(&path)?.take(256).read_to_end(&mut start)?;
    if let Some(line) = start.strip_prefix(b"#!") {
        let line = String::from_utf8_lossy(line);
        let interpreter = line.lines().next().unwrap_or_default().trim();
        bail!(
            "it is a script for `{interpreter}`; check that interpreter, or the program that it starts"
        );
    }
    ensure!(
        !tison_format::starts_like_recording(&start),
        "it is a recording; `tison report` tells its quality"
    );
    let binary = Binary::from_file(&File::open(&path)?, &path);
    Ok((path, binary.map_err(|error| anyhow!("{error}; give a program's path"))?))
}

impl Contents {
    /// The shares with symbols, lines and unwind tables, in percent. A file without code has none.
    fn shares(&self) -> [Option<usize>; 3] {
        let Coverage { places, named, with_lines, unwindable } = self.coverage;
        [named, with_lines, unwindable].map(|count| (100 * count).checked_div(places))
    }
}

impl Examined {
    fn remedies(&self) -> Vec<&'static str> {
        let Some(contents) = &self.contents else {
            return vec![
                "Not found: set LD_LIBRARY_PATH, or load its module, as you do to run the program.",
            ];
        };
        let shares = contents.shares();
        let [names, lines, tables] =
            shares.map(|share| share.is_some_and(|share| share < NEARLY_ALL_PERCENT));
        // A file that has some lines or tables may have been built with the flags for them.
        let [_, no_lines, no_tables] = shares.map(|share| share == Some(0));
        let is_packaged =
            ["/usr", "/lib", "/lib64", "/bin", "/sbin"].iter().any(|it| self.path.starts_with(it))
                && !self.path.starts_with("/usr/local");
        let remedies = [
            (
                is_packaged && (names || lines),
                "For names and lines, install the debug package (-dbgsym or -debuginfo), or name a server that has it in DEBUGINFOD_URLS.",
            ),
            (
                !is_packaged && names,
                "For names and lines, do not strip it, or keep its debug file beside it.",
            ),
            (
                !is_packaged && no_lines && !names,
                "For lines and inlined calls, build with -g (CMake: RelWithDebInfo; Cargo: debug = true).",
            ),
            (
                !is_packaged && lines && !no_lines,
                "Part of its code has no lines: it was linked from objects without debug information.",
            ),
            (
                contents.can_be_unwound && tables && (is_packaged || !no_tables),
                "Some of its code has no unwind tables, so stacks may be truncated there.",
            ),
            (
                contents.can_be_unwound && no_tables && !is_packaged,
                "For whole stacks, build with -fasynchronous-unwind-tables.",
            ),
            (
                !contents.can_be_unwound,
                "tison unwinds only x86-64 and arm64; record with --call-graph fp.",
            ),
            (
                contents.build_id.is_none() && !is_packaged,
                "It has no build-id, by which debug files are found and rebuilds noticed: link with -Wl,--build-id.",
            ),
        ];
        remedies.into_iter().filter_map(|(applies, remedy)| applies.then_some(remedy)).collect()
    }
}

/// A table of the files, and then the remedies.
pub fn text(files: &[Examined]) -> String {
    let cell = |share| match share {
        None => "-".into(),
        Some(0) => "no".into(),
        Some(NEARLY_ALL_PERCENT..) => "yes".into(),
        Some(share) => format!("{share}%"),
    };
    let mut text = String::from("Symbols  Lines  Unwind tables  File\n");
    let mut remedies: Vec<(&str, Vec<String>)> = Vec::new();
    for file in files {
        let shares = file.contents.as_ref().map_or([None; 3], Contents::shares);
        let ([names, lines, tables], path) = (shares.map(cell), file.path.to_string_lossy());
        text += &format!("{names:<8} {lines:<6} {tables:<14} {}\n", printable(&path));
        let name = printable(path.rsplit('/').next().unwrap_or_default()).into_owned();
        for remedy in file.remedies() {
            match remedies.iter_mut().find(|(known, _)| *known == remedy) {
                Some((_, names)) => names.push(name.clone()),
                None => remedies.push((remedy, vec![name.clone()])),
            }
        }
    }
    for (remedy, names) in &remedies {
        text += &format!("\n{}\n  {remedy}\n", names.join(", "));
    }
    if remedies.is_empty() {
        text += "\nNothing is missing.\n";
    }
    text
}

/// The same, for a program.
pub fn json(files: &[Examined]) -> Json {
    let file = |file: &Examined| {
        let [symbols, lines, tables] = file.contents.as_ref().map_or([None; 3], Contents::shares);
        json!({
            "path": file.path.to_string_lossy(),
            "found": file.contents.is_some(),
            "build_id": file.contents.as_ref().and_then(|contents| contents.build_id.as_ref()),
            "symbols_percent": symbols,
            "lines_percent": lines,
            "unwind_tables_percent": tables,
            "remedies": file.remedies(),
        })
    };
    json!({"version": 1, "files": files.iter().map(file).collect::<Vec<_>>()})
}
