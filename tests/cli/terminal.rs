//! A real terminal for tests: a shell in a tmux server of its own.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::support::{Scratch, TISON, tool};

const PATIENCE: Duration = Duration::from_secs(60);
const PROMPT: &str = "ready$";

/// An interactive bash in the scratch folder, in a UTF-8 locale, with the binary as `$TISON`.
pub struct Terminal<'a> {
    scratch: &'a Scratch,
    socket: PathBuf,
    /// What `stty` said before anything ran.
    modes: String,
}

impl<'a> Terminal<'a> {
    /// `None` if tmux is missing. A scratch folder has room for one at a time.
    pub fn open(scratch: &'a Scratch, columns: u16, lines: u16) -> Option<Self> {
        tool("tmux")?;
        let mut terminal =
            Self { scratch, socket: scratch.path("tmux.socket"), modes: String::new() };
        let columns = columns.to_string();
        let lines = lines.to_string();
        let tison = format!("TISON={TISON}");
        let prompt = format!("PS1={PROMPT} ");
        let session = ["-f", "/dev/null", "new-session", "-d", "-x", &columns, "-y", &lines];
        let environment =
            ["env", "-u", "NO_COLOR", "LC_ALL=C.UTF-8", "TERM=tmux-256color", &tison, &prompt];
        // Without line editing the shell leaves the terminal's modes alone, and hides no fault.
        let shell = ["bash", "--norc", "--noprofile", "--noediting"];
        terminal.tmux(&[&session[..], &environment, &shell].concat());
        terminal.wait_for(PROMPT);
        terminal.modes = terminal.modes();
        Some(terminal)
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let socket = ["-u", "-S", self.socket.to_str().unwrap()];
        self.scratch.run("tmux", &[&socket, arguments].concat()).success()
    }

    /// Types a line for the shell.
    pub fn run(&self, line: &str) {
        self.write(line);
        self.press(&["Enter"]);
    }

    /// Types text as it is.
    pub fn write(&self, text: &str) {
        self.tmux(&["send-keys", "-l", "--", text]);
    }

    /// Presses keys by tmux's names: `q`, `Enter`, `Escape`, `Down`, `BTab`, `C-c`.
    pub fn press(&self, keys: &[&str]) {
        keys.iter().for_each(|key| _ = self.tmux(&["send-keys", "--", key]));
    }

    pub fn resize(&self, columns: u16, lines: u16) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &lines.to_string()]);
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// With escape sequences for colours and attributes.
    pub fn styled_screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e"])
    }

    /// One of tmux's variables, such as `pane_title`.
    pub fn variable(&self, name: &str) -> String {
        self.tmux(&["display-message", "-p", &format!("#{{{name}}}")]).trim_end().into()
    }

    /// The first screen that passes.
    #[track_caller]
    pub fn wait_until(&self, what: &str, passes: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let screen = self.screen();
            if passes(&screen) {
                return screen;
            }
            assert!(start.elapsed() < PATIENCE, "waited in vain for {what}:\n{screen}");
            std::thread::sleep(Duration::from_millis(40));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// Waits for the shell's prompt, checks that the terminal is as it was at the start, and
    /// returns the last command's status. What that command printed stays on screen.
    #[track_caller]
    pub fn wait_restored(&self) -> i32 {
        self.wait_until("the prompt", |screen| screen.trim_end().ends_with(PROMPT));
        assert_eq!(self.variable("alternate_on"), "0", "still on the alternate screen");
        assert_eq!(self.variable("cursor_flag"), "1", "the cursor is hidden");
        assert_eq!(self.modes(), self.modes, "the terminal's modes changed");
        self.run("echo status=$?");
        let status = |screen: &str| {
            let line = screen.trim_end().strip_suffix(PROMPT)?.lines().last()?;
            line.strip_prefix("status=")?.parse().ok()
        };
        status(&self.wait_until("the status", |screen| status(screen).is_some())).unwrap()
    }

    fn modes(&self) -> String {
        self.scratch.run("stty", &["-g", "-F", &self.variable("pane_tty")]).success()
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.scratch.run("tmux", &["-S", self.socket.to_str().unwrap(), "kill-server"]);
    }
}
