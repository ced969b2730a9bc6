//! Whether a running JVM keeps frame pointers, from the options that it was started with.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::text::read_text;

const LARGEST_FILE: u64 = 16 << 20;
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

/// `None` when the process, or a file of its options, cannot be read.
pub(super) fn keeps_frame_pointers(pid: i32) -> Option<bool> {
    let process = Path::new("/proc").join(pid.to_string());
    // A path from the command line may be that of a pipe.
    let read = |path: &Path| {
        let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        read_text(file.take(LARGEST_FILE)).ok()
    };
    let read_options = |path: &str| match path.strip_prefix('/') {
        Some(absolute) => read(&process.join("root").join(absolute)),
        None => read(&process.join("cwd").join(path)),
    };
    let command_line = read(&process.join("cmdline")).filter(|text| !text.is_empty())?;
    setting(&command_line, &read(&process.join("environ")).unwrap_or_default(), read_options)
}

fn setting(
    command_line: &str,
    environment: &str,
    read_options: impl Fn(&str) -> Option<String>,
) -> Option<bool> {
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

    let mut is_set = false;
    for option in options {
        let file = option.strip_prefix('@').or(option.strip_prefix("-XX:VMOptionsFile="));
        let text = file.map_or(Some(option.into()), &read_options)?;
        let uncommented = text.lines().filter_map(|line| line.split('#').next());
        for word in uncommented.flat_map(str::split_whitespace) {
            match word.trim_matches(['"', '\'']) {
                "-XX:+PreserveFramePointer" => is_set = true,
                "-XX:-PreserveFramePointer" => is_set = false,
                _ => {}
            }
        }
    }
    Some(is_set)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_flag_that_reaches_the_jvm_counts() {
        let on = "-XX:+PreserveFramePointer";
        let off = "-XX:-PreserveFramePointer";
        let read_options = |path: &str| (path == "options").then(|| format!("{on}\n# {off}\n"));
        for (command_line, environment, expected) in [
            (format!("/usr/bin/java -cp lib {on} -jar app.jar"), String::new(), Some(true)),
            (format!("java Main {on}"), String::new(), Some(false)),
            (format!("java {on} {off} Main"), String::new(), Some(false)),
            (format!("javac A.java -J{on}"), String::new(), Some(true)),
            ("java Main".into(), format!("A=1\0JAVA_TOOL_OPTIONS=-Xmx1g {on}"), Some(true)),
            (format!("java {on} Main"), format!("_JAVA_OPTIONS={off}"), Some(false)),
            ("java @options Main".into(), String::new(), Some(true)),
            ("java @missing Main".into(), String::new(), None),
        ] {
            let found = setting(&command_line.replace(' ', "\0"), &environment, read_options);
            assert_eq!(found, expected, "{command_line} with {environment}");
        }
    }
}
