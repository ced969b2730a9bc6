//! Where the browser's data comes from. The browser itself reads no file.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use crossterm::event::Event;
use tison_profile::Profile;

/// A recording that has been read, or a source of fresh profiles.
///
/// All methods run on the thread that called [`browse`](crate::browse), and keys wait for them.
pub trait Feed {
    /// Called once, before the first frame. A live feed keeps the waker.
    fn start(&mut self, _waker: Waker) {}

    /// A profile to show in place of the last, if there is one. Asked at the start, after each
    /// [`Waker::wake`] and after each [`Feed::press`].
    ///
    /// Ids may mean something else in each: the browser holds its selection, open branches and
    /// zooms by name. Work is proportional to the rows, stacks and locations given, so leave out
    /// those without weight. A zoom into a thread copies a profile that is still shared.
    fn snapshot(&mut self) -> Option<Arc<Profile>>;

    /// Whether the last snapshot's numbers of samples are true counts. If not, none is shown.
    fn has_counts(&self) -> bool {
        true
    }

    /// The words above the panes. Asked for each frame.
    fn status(&self) -> Status;

    /// The keys that go to [`Feed::press`]. The browser leaves `z`, `Z`, `w`, `W`, `p`, `S` and
    /// the space bar free. Asked for each frame, so the words can change.
    fn keys(&self) -> Vec<FeedKey> {
        Vec::new()
    }

    /// Acts on one of those keys. The answer stands at the foot of the screen until the next key.
    fn press(&mut self, _key: char) -> Option<String> {
        None
    }

    /// The profile of one rank, for a zoom into a job whose ranks share their rows.
    fn rank(&mut self, _rank: u32) -> Result<Arc<Profile>, String> {
        Err("this profile does not keep its ranks apart".into())
    }
}

/// What a feed says of itself. The browser makes the text safe for the terminal.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// The start of the first line: a file's name, or `top`.
    pub title: String,
    /// Short facts for a line of their own, the most important first: `recent`, `lost 0`.
    pub facts: Vec<String>,
    /// Stands out before the facts: `paused`, `target exited`.
    pub alert: Option<String>,
    /// Sentences. The first has a line above the table, and the summary on `i` has them all.
    pub notes: Vec<String>,
}

/// A key that the feed acts on.
#[derive(Clone, Debug)]
pub struct FeedKey {
    /// Any of these characters, such as `"zZ"` or `"p "`. The key line shows the first.
    pub keys: &'static str,
    /// A word for the key line. If it is empty, only the help has the key.
    pub label: &'static str,
    /// A line for the help.
    pub help: &'static str,
}

/// What ends the browser's wait.
#[derive(Debug)]
pub(crate) enum Input {
    Terminal(io::Result<Event>),
    Signal(i32),
    Wake,
}

/// Wakes the browser from any thread. Between keys and wakes it uses no CPU.
#[derive(Clone, Debug)]
pub struct Waker(pub(crate) Sender<Input>);

impl Waker {
    /// Has the browser ask for a snapshot and the status, and draw them.
    pub fn wake(&self) {
        // A browser that has closed needs no waking.
        let _ = self.0.send(Input::Wake);
    }
}
