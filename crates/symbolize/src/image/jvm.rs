//! Whether a running JVM keeps frame pointers, from the options that it was started with.

use std::fs;
use std::path::Path;

const FLAG: &str = "PreserveFramePointer";
/// The launcher's options whose value is the next word.
const WITH_VALUE: [&str; 12] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--add-opens",
    "--add-exports",
    "--add-reads",
    "--enable-native-access",
    "--source",
];

/// `None` when the process cannot be read, or may take the flag from a file.
pub(super) fn keeps_frame_pointers(pid: i32) -> Option<bool> {
    let read = |name| {
        let bytes = fs::read(format!("/proc/{pid}/{name}")).ok().filter(|it| !it.is_empty())?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    setting(&read("cmdline")?, &read("environ").unwrap_or_default())
}

fn setting(command_line: &str, environment: &str) -> Option<bool> {
    let variable = |name: &str| {
        let value = environment.split('\0').find_map(|entry| entry.strip_prefix(name));
        value.unwrap_or_default().split_whitespace()
    };
    let mut words = command_line.split('\0');
    let program = Path::new(words.next()?).file_name()?;

    // In the order in which the JVM reads them.
    let mut options: Vec<&str> = variable("JAVA_TOOL_OPTIONS=").collect();
    if program == "java" {
        options.extend(variable("JDK_JAVA_OPTIONS="));
        // The words from the main class on are the program's.
        while let Some(word) = words.next().filter(|word| word.starts_with(['-', '@'])) {
            options.push(word);
            if WITH_VALUE.contains(&word) {
                words.next();
            }
        }
    } else {
        // javac and the JDK's other tools pass these on.
        options.extend(words.filter_map(|word| word.strip_prefix("-J")));
    }
    options.extend(variable("_JAVA_OPTIONS="));

    for option in options.into_iter().rev() {
        match option.strip_prefix("-XX:").and_then(|rest| rest.strip_suffix(FLAG)) {
            Some("+") => return Some(true),
            Some("-") => return Some(false),
            _ if option.starts_with('@') || option.starts_with("-XX:VMOptionsFile=") => {
                return None;
            }
            _ => {}
        }
    }
    Some(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_flag_that_reaches_the_jvm_counts() {
        let on = "-XX:+PreserveFramePointer";
        let off = "-XX:-PreserveFramePointer";
        for (command_line, environment, expected) in [
            (format!("/usr/bin/java -cp lib {on} -jar app.jar"), String::new(), Some(true)),
            (format!("java Main {on}"), String::new(), Some(false)),
            (format!("java {on} {off} Main"), String::new(), Some(false)),
            (format!("javac A.java -J{on}"), String::new(), Some(true)),
            ("java Main".into(), format!("A=1\0JAVA_TOOL_OPTIONS=-Xmx1g {on}"), Some(true)),
            (format!("java {on} Main"), format!("_JAVA_OPTIONS={off}"), Some(false)),
            ("java @options Main".into(), String::new(), None),
        ] {
            let found = setting(&command_line.replace(' ', "\0"), &environment);
            assert_eq!(found, expected, "{command_line} with {environment}");
        }
    }
}
