//! Building the programs under test.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A folder that starts with copies of `tests/programs`.
pub struct Workshop(tempfile::TempDir);

impl Workshop {
    /// `None`, after saying so, if one of the tools is missing.
    pub fn with(tools: &[&str]) -> Option<Workshop> {
        let search = std::env::var_os("PATH").unwrap_or_default();
        for tool in tools {
            if !std::env::split_paths(&search).any(|folder| folder.join(tool).is_file()) {
                assert!(std::env::var_os("CI").is_none(), "{tool} is not installed");
                let note = format!("skipped: {tool} is not installed\n");
                std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
                return None;
            }
        }
        let workshop = Workshop(tempfile::tempdir().unwrap());
        workshop.run(&format!("cp '{}'/tests/programs/* .", env!("CARGO_MANIFEST_DIR")));
        Some(workshop)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a shell script in the folder and returns its output.
    pub fn run(&self, script: &str) -> String {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {}\n{errors}", output.status);
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}
