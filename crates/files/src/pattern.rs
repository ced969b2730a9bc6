//! `%r`, `%h`, `%j` and `%p` in the name of an output.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use tison_format::trailer::Placement;

/// A pattern with its values filled in.
pub struct Expanded {
    /// The result.
    pub path: PathBuf,
    /// Whether it has `%r` or `%p`, and so is no other task's.
    pub is_own: bool,
}

/// `%%` is a percent sign, and any other `%` stays as it is. A task on its own is rank 0.
pub fn expand(pattern: &Path, placement: Option<&Placement>) -> Expanded {
    let mut path = Vec::new();
    let mut is_own = false;
    let mut bytes = pattern.as_os_str().as_encoded_bytes().iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        let Some(letter) = bytes.next_if(|letter| byte == b'%' && b"rhjp%".contains(letter)) else {
            path.push(byte);
            continue;
        };
        is_own |= matches!(letter, b'r' | b'p');
        let text = match letter {
            b'r' => placement.map_or(0, |placement| placement.rank).to_string(),
            b'h' => tison_capture::host_name(),
            b'j' => std::env::var("SLURM_JOB_ID").unwrap_or_else(|_| "0".into()),
            b'p' => std::process::id().to_string(),
            _ => "%".into(),
        };
        path.extend(text.bytes());
    }
    Expanded { path: OsString::from_vec(path).into(), is_own }
}
