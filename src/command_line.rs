//! The command that a recording was made of, and how much of it others get to see.
//!
//! Arguments can hold passwords and tokens, so output that is passed on names only the program.

use std::ffi::OsString;

use clap::FromArgMatches;
use tison_format::Header;

use crate::{arguments, record};

/// The command line of a recorder, in its parts.
pub struct CommandLine {
    /// The recorder and its flags.
    recorder: Vec<String>,
    /// What it ran, if anything.
    pub command: Vec<String>,
    /// Whether it watched what was running already. The command is then only a timer.
    pub is_attached: bool,
}

impl CommandLine {
    /// `None` if it cannot be told where the command starts.
    pub fn of(header: &Header) -> Option<Self> {
        let mut words = header.features.command_line()?;
        if !matches!(words.get(1)?.as_str(), "record" | "flamegraph") {
            return None;
        }
        let matches = arguments::parse(words.iter().map(OsString::from).collect()).ok();
        let options =
            matches.and_then(|it| record::Options::from_arg_matches(it.subcommand()?.1).ok());
        if let Some(options) = options {
            let command = words.split_off(words.len().checked_sub(options.command.len())?);
            return Some(Self { recorder: words, command, is_attached: options.target.is_given() });
        }
        // perf has flags that tison lacks. A `--` after the program's name is the program's.
        let end = words.iter().position(|word| word == "--")?;
        let command = words.split_off(end + 1);
        let is_flag_or_value = |pair: &[String]| pair.iter().any(|word| word.starts_with('-'));
        if !words[1..].windows(2).all(is_flag_or_value) {
            return None;
        }
        let attaching =
            ["-p", "-t", "-a", "-u", "-C", "--pid", "--tid", "--all-cpus", "--uid", "--cpu"];
        let attaches = |flag: &String| attaching.iter().any(|start| flag.starts_with(start));
        let is_attached = words.iter().any(attaches);
        // An unknown flag may have had no value, so that the next word was the program.
        words.truncate(2);
        Some(Self { recorder: words, command, is_attached })
    }
}

/// The recorded command, or its program alone.
pub fn command(header: &Header, shows_arguments: bool) -> Option<String> {
    let command = CommandLine::of(header)?.command;
    let program = command.first()?;
    Some(if shows_arguments { command.join(" ") } else { program.clone() })
}

/// The recorder's command line, whole or up to the program's name.
pub fn recorded_with(header: &Header, shows_arguments: bool) -> Option<String> {
    let words = header.features.command_line()?;
    let shown = match CommandLine::of(header) {
        _ if shows_arguments => words.clone(),
        Some(line) if line.recorder.len() + line.command.len() == words.len() => {
            line.recorder.into_iter().chain(line.command.into_iter().take(1)).collect()
        }
        _ => words.iter().take(2).cloned().collect(),
    };
    let ellipsis = if shown.len() < words.len() { " …" } else { "" };
    Some(shown.join(" ") + ellipsis)
}

/// Whether a shell takes `word` for the setting of a variable.
pub fn is_assignment(word: &str) -> bool {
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
}
