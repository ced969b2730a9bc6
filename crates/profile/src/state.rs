//! What a thread was doing, and the frames that say so in a wall-clock profile.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::{Code, LocationId, ModuleKind, Privilege};

/// The event that covers each thread's whole life.
pub const WALL_CLOCK: &str = "wall-clock";
/// The event that has the stacks of threads that held a mutex, weighed by the waits for it.
pub const LOCK_HOLDER: &str = "lock-holder";
/// perf's event for the time that threads were blocked.
pub const OFF_CPU: &str = "offcpu-time";

/// What a thread was doing when it was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ThreadState {
    /// On a CPU, in user space.
    Running,
    /// On a CPU, in the kernel.
    Kernel,
    /// Able to run, and without a CPU.
    Ready,
    /// Blocked on a file or a device.
    File,
    /// Blocked on a socket.
    Network,
    /// Blocked on a pipe.
    Pipe,
    /// Blocked on a page fault.
    Fault,
    /// Blocked on a mutex or a file lock.
    Lock,
    /// Blocked on any other futex: a condition, a semaphore, or a runtime's own lock.
    Futex,
    /// Asleep for a set time.
    Timer,
    /// Waiting for a process or a thread to end.
    Child,
    /// Waiting for any of several descriptors.
    Poll,
    /// Blocked on something else, or on what is not known.
    Other,
    /// The records that would tell were lost.
    Unknown,
}

/// Each state with its name, and the words of its frames.
const STATES: [(ThreadState, &str, &str); 14] = [
    (ThreadState::Running, "running", "running"),
    (ThreadState::Kernel, "kernel", "in the kernel"),
    (ThreadState::Ready, "ready", "waiting for a CPU"),
    (ThreadState::File, "file", "blocked on a file"),
    (ThreadState::Network, "network", "blocked on the network"),
    (ThreadState::Pipe, "pipe", "blocked on a pipe"),
    (ThreadState::Fault, "fault", "blocked on a page fault"),
    (ThreadState::Lock, "lock", "blocked on a lock"),
    (ThreadState::Futex, "futex", "blocked on a futex"),
    (ThreadState::Timer, "timer", "blocked on a timer"),
    (ThreadState::Child, "child", "blocked on a child"),
    (ThreadState::Poll, "poll", "blocked in a poll"),
    (ThreadState::Other, "other", "blocked"),
    (ThreadState::Unknown, "unknown", "in an unknown state"),
];

/// The states that share a colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StateGroup {
    /// Running without a stack, or unknown.
    Unknown,
    /// In the kernel.
    Kernel,
    /// Without a CPU.
    Ready,
    /// A file, the network, a pipe or a page fault.
    InputOutput,
    /// A lock or a futex.
    Lock,
    /// Any other wait.
    Sleep,
}

impl ThreadState {
    /// The detail of a frame that stands for time without a stack.
    pub const NOT_CAUGHT: &str = "stack not caught";
    /// The detail of a wait in `accept`.
    pub const LISTENING: &str = "a new connection";
    /// The detail of a wait for a signal.
    pub const SIGNAL: &str = "until a signal";
    /// Starts the detail that names the holder of a mutex. Its thread id follows.
    pub const HELD_BY: &str = "held by thread ";

    /// Every state.
    pub fn all() -> impl Iterator<Item = Self> {
        STATES.into_iter().map(|(state, ..)| state)
    }

    /// One word for it.
    pub fn name(self) -> &'static str {
        STATES[self as usize].1
    }

    /// What a thread in it is, in a few words.
    pub fn phrase(self) -> &'static str {
        STATES[self as usize].2
    }

    /// Whether the thread cannot run until something happens.
    pub fn is_blocked(self) -> bool {
        !matches!(self, Self::Running | Self::Kernel | Self::Ready | Self::Unknown)
    }

    /// Its colour.
    pub fn group(self) -> StateGroup {
        match self {
            Self::Running | Self::Unknown => StateGroup::Unknown,
            Self::Kernel => StateGroup::Kernel,
            Self::Ready => StateGroup::Ready,
            Self::File | Self::Network | Self::Pipe | Self::Fault => StateGroup::InputOutput,
            Self::Lock | Self::Futex => StateGroup::Lock,
            Self::Timer | Self::Child | Self::Poll | Self::Other => StateGroup::Sleep,
        }
    }

    /// The name of the frame that ends a stack in this state. `detail` may be empty.
    pub fn frame(self, detail: &str) -> String {
        let separator = if detail.is_empty() { "" } else { ": " };
        format!("[{}{separator}{detail}]", self.phrase())
    }

    /// The reverse of [`Self::frame`].
    pub fn of_frame(name: &str) -> Option<(Self, &str)> {
        let words = name.strip_prefix('[')?.strip_suffix(']')?;
        let (phrase, detail) = words.split_once(": ").unwrap_or((words, ""));
        Some((Self::all().find(|state| state.phrase() == phrase)?, detail))
    }

    /// The state of a sample of `event` at `leaf`, with the detail of its frame.
    pub fn at<'a>(code: &'a Code, leaf: LocationId, event: &str) -> (Self, &'a str) {
        let location = &code.locations[leaf];
        let frame =
            location.symbol().filter(|_| code.modules[location.module].kind == ModuleKind::State);
        match frame.and_then(|frame| Self::of_frame(&code.functions[frame].name)) {
            Some(found) => found,
            None if event.starts_with(OFF_CPU) => (Self::Other, ""),
            None if location.privilege == Privilege::Kernel => (Self::Kernel, ""),
            None => (Self::Running, ""),
        }
    }
}

impl FromStr for ThreadState {
    type Err = ();

    fn from_str(word: &str) -> Result<Self, ()> {
        Self::all().find(|state| state.name().eq_ignore_ascii_case(word)).ok_or(())
    }
}

/// The nanoseconds that threads spent in each state. It is empty without [`WALL_CLOCK`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StateTimes {
    /// All of the time.
    pub all: BTreeMap<ThreadState, u64>,
    /// The part that has no stack.
    pub uncaught: BTreeMap<ThreadState, u64>,
    /// The threads that are left out because they only waited for work.
    pub idle_threads: u64,
}

impl StateTimes {
    /// Counts the time of one frame.
    pub fn add(&mut self, (state, detail): (ThreadState, &str), time: u64) {
        add_to(&mut self.all, state, time);
        if detail == ThreadState::NOT_CAUGHT {
            add_to(&mut self.uncaught, state, time);
        }
    }

    /// Adds those of other threads.
    pub fn merge(&mut self, other: &Self) {
        other.all.iter().for_each(|(&state, &time)| add_to(&mut self.all, state, time));
        other.uncaught.iter().for_each(|(&state, &time)| add_to(&mut self.uncaught, state, time));
        self.idle_threads = self.idle_threads.saturating_add(other.idle_threads);
    }
}

fn add_to(times: &mut BTreeMap<ThreadState, u64>, state: ThreadState, time: u64) {
    let sum = times.entry(state).or_default();
    *sum = sum.saturating_add(time);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_gives_back_its_state_and_detail() {
        for state in ThreadState::all() {
            for detail in ["", "/a: b]"] {
                assert_eq!(ThreadState::of_frame(&state.frame(detail)), Some((state, detail)));
            }
            assert_eq!(state.name().to_uppercase().parse(), Ok(state));
        }
        assert_eq!(ThreadState::of_frame("[truncated]"), None);
    }
}
