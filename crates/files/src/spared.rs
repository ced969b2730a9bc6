//! The files that no output may replace.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use tison_capture::find_program;

use crate::paths::is_same_file;

/// The start of a program or a library.
pub const ELF_MAGIC: &[u8] = b"\x7fELF";

/// Up to 8. None for a pipe, which could be opened only once.
pub fn first_bytes(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(8).read_to_end(&mut start));
    }
    start
}

/// The refusal of an output that is `what`.
pub fn would_overwrite(path: &Path, what: &str) -> String {
    format!("cannot write {}: that would overwrite {what}; choose another name", path.display())
}

/// Refuses an `output` that is a program, a library or a script.
pub fn spare_programs(output: &Path) -> Result<()> {
    // One that cannot be read is judged by its name alone.
    let start = first_bytes(output);
    let is_program = start.starts_with(ELF_MAGIC) || start.starts_with(b"#!");
    ensure!(!is_program, would_overwrite(output, "a program"));
    Ok(())
}

/// Refuses an `output` that is any program, or a file that `command` names or has as its input.
pub fn spare_command(output: &Path, command: &[OsString]) -> Result<()> {
    spare_programs(output)?;
    let Some((program, arguments)) = command.split_first().filter(|_| output.is_file()) else {
        return Ok(());
    };
    if find_program(program).is_some_and(|program| is_same_file(output, &program)) {
        bail!(would_overwrite(output, "a program"));
    }
    // The value of `--input=FILE` counts too.
    let words = arguments.iter().map(|word| word.as_bytes());
    let values = words.clone().filter_map(|word| word.splitn(2, |&byte| byte == b'=').nth(1));
    let mut named = words.chain(values).map(OsStr::from_bytes).chain(["/dev/stdin".as_ref()]);
    let is_named = named.any(|word| is_same_file(output, word.as_ref()));
    ensure!(!is_named, would_overwrite(output, "an input of the command"));
    Ok(())
}
