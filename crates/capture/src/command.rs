//! What a command will run: its program, and whether that launches a parallel job.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{Access, access};

/// A daemon starts the tasks of these, even on this node.
const REMOTE_LAUNCHERS: [&str; 4] = ["srun", "aprun", "jsrun", "ibrun"];
/// These start the tasks of this node themselves. Packages add a suffix, as in `mpirun.openmpi`.
const LOCAL_LAUNCHERS: [&str; 7] =
    ["mpirun", "mpiexec", "orterun", "prterun", "oshrun", "mpirun_rsh", "charmrun"];
const WRAPPERS: [&str; 9] =
    ["env", "time", "timeout", "nice", "nohup", "exec", "stdbuf", "taskset", "salloc"];
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];

/// The file that exec would run for `word`.
pub fn find_program(word: &OsStr) -> Option<PathBuf> {
    let is_executable = |file: &PathBuf| file.is_file() && access(file, Access::EXEC_OK).is_ok();
    if word.as_bytes().contains(&b'/') {
        return Some(word.into()).filter(is_executable);
    }
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(word)).find(is_executable)
}

/// `words` as they would be typed in a shell.
pub fn shell_quoted(words: &[String]) -> String {
    let quote = |word: &String| {
        let is_plain = word.chars().all(|it| it.is_alphanumeric() || "/._+-=,:%@".contains(it));
        if is_plain && !word.is_empty() {
            word.clone()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// A command that starts the tasks of a job.
pub struct LaunchCommand {
    /// The launcher, such as `srun`.
    pub name: String,
    /// The words before the program, and those from it on, if it is certain where it stands.
    parts: Option<(String, String)>,
}

impl LaunchCommand {
    /// Whether a daemon starts the tasks, so that none is a child of the command.
    pub fn is_remote(&self) -> bool {
        REMOTE_LAUNCHERS.contains(&self.name.as_str())
    }

    /// `None` for any other command.
    pub fn find(words: &[String]) -> Option<Self> {
        let is_leading = |word: &String| {
            let is_option = word.starts_with(|it: char| it == '-' || it.is_ascii_digit());
            is_option || is_assignment(word) || WRAPPERS.contains(&program_name(word))
        };
        let start = words.iter().position(|word| !is_leading(word))?;
        let name = program_name(&words[start]);
        if let [_, flag, line, ..] = &words[start..]
            && SHELLS.contains(&name)
            && flag.starts_with('-')
            && flag.ends_with('c')
        {
            return Self::find_in_line(line);
        }
        if !REMOTE_LAUNCHERS.contains(&name) && !LOCAL_LAUNCHERS.contains(&name) {
            return None;
        }
        let program = program_position(&words[start..]).map(|at| words.split_at(start + at));
        let parts = program.map(|(before, after)| (shell_quoted(before), shell_quoted(after)));
        Some(Self { name: name.into(), parts })
    }

    fn find_in_line(line: &str) -> Option<Self> {
        let mut commands = line.split([';', '&', '|', '(', '\n']).filter_map(shlex::split);
        let launch = commands.find_map(|words| Self::find(&words))?;
        // Quoting the words again would take away what these mean to the shell.
        let is_plain =
            !line.contains([';', '&', '|', '(', '\n', '$', '`', '<', '>', '*', '?', '~']);
        Some(Self { parts: launch.parts.filter(|_| is_plain), ..launch })
    }

    /// The launch with `tison` before its program, in backticks.
    pub fn with_inside(&self, tison: &str) -> String {
        match &self.parts {
            Some((before, after)) => format!("`{before} {tison} {after}`"),
            None => format!("`{} OPTIONS {tison} PROGRAM`", self.name),
        }
    }
}

fn program_name(word: &str) -> &str {
    let file = word.rsplit('/').next().unwrap_or(word);
    match file.split_once('.') {
        Some((stem @ ("mpirun" | "mpiexec"), _)) => stem,
        _ => file,
    }
}

/// Where the program stands in `words`, which start with the launcher. Which options take a value
/// is not known, so this gives up where a word could be either.
fn program_position(words: &[String]) -> Option<usize> {
    // A colon parts several programs.
    if words.iter().any(|word| word == ":") {
        return None;
    }
    for (position, pair) in (1..).zip(words.windows(2)) {
        let previous = &pair[0];
        let word = &pair[1];
        if word.starts_with('-') {
            continue;
        }
        let has_value =
            previous.contains('=') || previous.ends_with(|it: char| it.is_ascii_digit());
        let may_be_value = previous.starts_with('-') && previous != "--" && !has_value;
        let is_program = find_program(word.as_ref()).is_some();
        if !may_be_value || position + 1 == words.len() {
            return is_program.then_some(position);
        }
        if is_program {
            return None;
        }
    }
    None
}

/// Whether a shell takes `word` for the setting of a variable.
fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    word.split_once('=').is_some_and(|(name, _)| !name.is_empty() && is_name(name))
}

/// The first program of a shell line, or `sh` if that takes a shell to tell.
pub fn program_of_line(line: &str) -> String {
    let mut words = shlex::split(line).unwrap_or_default().into_iter();
    let is_plain_assignment = |word: &str| is_assignment(word) && !word.contains(['(', '`', '{']);
    let is_path =
        |word: &String| word.chars().all(|it| it.is_alphanumeric() || "/._+-~".contains(it));
    words.find(|word| !is_plain_assignment(word)).filter(is_path).unwrap_or_else(|| "sh".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_line_gives_its_program_and_nothing_that_may_be_secret() {
        for (line, program) in [
            ("./app --token=secret", "./app"),
            ("TOKEN='a secret' ./app", "./app"),
            ("TOKEN=$(echo secret x) ./app", "sh"),
            ("(./app secret)", "sh"),
            ("./app 'secret", "sh"),
        ] {
            assert_eq!(program_of_line(line), program, "{line}");
        }
    }

    #[test]
    fn tison_is_put_before_the_program_only_where_that_is_certain() {
        let template = Some("`srun OPTIONS T PROGRAM`");
        for (line, expected) in [
            ("srun -n 4 ls -l x", Some("`srun -n 4 T ls -l x`")),
            ("A=1 time mpirun.mpich -n4 ls 'a b'", Some("`A=1 time mpirun.mpich -n4 T ls 'a b'`")),
            ("srun --exclusive ls", Some("`srun --exclusive T ls`")),
            ("srun -p test ls", template),
            ("cd run && srun ls $HOME", template),
            ("echo srun", None),
            ("./srun.sh", None),
        ] {
            let advice = LaunchCommand::find_in_line(line).map(|launch| launch.with_inside("T"));
            assert_eq!(advice.as_deref(), expected, "{line}");
        }
    }
}
