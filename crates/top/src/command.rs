//! A command that runs behind the screen, and ends with it.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tison_capture::{Child, HeldChild, Supervisor, Watch};
use tison_profile::printable;

/// How much of the command's output is kept for when the screen closes.
const KEPT_BYTES: usize = 16 << 10;
/// After this long, the user is told what top waits for.
const GRACE: Duration = Duration::from_secs(2);
/// The wait for the rest of its output, which a daemon that it started may keep open.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Where words for the user go, apart from the screen or the tables.
#[derive(Clone, Copy)]
pub struct Console {
    /// Takes a message of ours.
    pub message: fn(&str),
    /// Takes what the command printed.
    pub echo: fn(&str),
}

pub struct Command {
    group: Option<Pid>,
    /// With a screen, the end of its output. Without one, that goes to standard error.
    output: Option<Tail>,
}

impl Command {
    pub fn hold(
        supervisor: &Supervisor,
        words: &[OsString],
        has_screen: bool,
    ) -> Result<(Self, HeldChild)> {
        let null = File::open("/dev/null")?;
        let stdin = io::stdin();
        let stderr = io::stderr();
        let input = if stdin.is_terminal() { null.as_fd() } else { stdin.as_fd() };
        let (reader, writer) = has_screen.then(io::pipe).transpose()?.unzip();
        let output = writer.as_ref().map_or(stderr.as_fd(), AsFd::as_fd);
        let held = supervisor.hold_apart(words, [input, output, output])?;
        let output = reader.map(Tail::follow).transpose().context("cannot start a thread")?;
        Ok((Self { group: Pid::from_raw(held.pid()), output }, held))
    }

    /// Ends the command and what it has started, unless all that `has_ended`. Then shows its output.
    pub fn end(self, watch: &mut Watch, has_ended: bool, console: Console) -> Result<()> {
        if watch.exit.is_none() {
            see_to_end(watch, self.group, console)?;
        } else if let Some(group) = self.group.filter(|_| !has_ended && !was_told_to_end(watch)) {
            // This fails if they have gone meanwhile.
            let _ = kill_process_group(group, Signal::TERM);
        }
        self.output.into_iter().for_each(|tail| tail.show(console));
        Ok(())
    }
}

fn was_told_to_end(watch: &Watch) -> bool {
    watch.child.as_ref().is_some_and(Child::was_told_to_end)
}

/// The command takes as long as it needs, since it may be saving its work.
fn see_to_end(watch: &mut Watch, group: Option<Pid>, console: Console) -> Result<()> {
    watch.child.iter_mut().for_each(Child::terminate);
    let deadline = Instant::now() + GRACE;
    while watch.exit.is_none() && Instant::now() < deadline {
        watch.wait(None, Some(deadline))?;
    }
    if let Some(group) = group.filter(|_| watch.exit.is_none()) {
        let group = group.as_raw_pid();
        (console.message)(&format!(
            "waiting for the command to end; `kill -KILL -{group}` ends it now"
        ));
    }
    watch.conclude(true)?;
    Ok(())
}

struct Tail {
    bytes: Arc<Mutex<VecDeque<u8>>>,
    closed: mpsc::Receiver<()>,
}

impl Tail {
    fn follow(mut pipe: PipeReader) -> io::Result<Self> {
        let bytes = Arc::<Mutex<VecDeque<u8>>>::default();
        let (open, closed) = mpsc::channel();
        let kept = Arc::clone(&bytes);
        thread::Builder::new().spawn(move || {
            let _open = open;
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&buffer[..count]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
        })?;
        Ok(Self { bytes, closed })
    }

    fn show(self, console: Console) {
        let _ = self.closed.recv_timeout(LAST_WORDS);
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        if bytes.len() == KEPT_BYTES {
            (console.message)("the command's output ended with:");
        }
        let text = String::from_utf8_lossy(bytes.make_contiguous());
        let line = |line: &str| Vec::from_iter(line.split('\t').map(printable)).join("\t") + "\n";
        (console.echo)(&text.lines().map(line).collect::<String>());
    }
}
