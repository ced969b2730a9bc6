//! The browser, fed with a snapshot at each refresh.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, panic, thread};

use anyhow::{Context, Result};
use rustix::process::{Signal, getpid, kill_process};
use tison_browser::{Feed, FeedKey, Settings, Status, Waker};
use tison_format::Header;
use tison_profile::Profile;
use tison_recorder::{ShutdownDeadline, SnapshotFile};
use tison_replay::{Live, Snapshot, Window};

use crate::monitor::{Monitor, News};
use crate::vitals::Vitals;

/// How soon the monitor's thread sees that the browser has closed, or that late names have come.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// What other threads have for the browser's.
#[derive(Default)]
struct Mailbox {
    waker: OnceLock<Waker>,
    is_closed: AtomicBool,
    mail: Mutex<Mail>,
}

#[derive(Default)]
struct Mail {
    vitals: Vitals,
    /// Whether a snapshot would differ from the last.
    is_fresh: bool,
    /// How each save has ended, oldest first.
    saves: Vec<String>,
}

impl Mailbox {
    fn open(&self) -> MutexGuard<'_, Mail> {
        self.mail.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn post(&self, write: impl FnOnce(&mut Mail)) {
        write(&mut self.open());
        self.waker.get().into_iter().for_each(Waker::wake);
    }
}

/// Runs the browser until the user leaves it. It shows `notes` above the table.
pub fn show(
    monitor: &mut Monitor,
    window: Window,
    settings: Settings,
    notes: Vec<String>,
) -> Result<()> {
    let mailbox = Arc::new(Mailbox::default());
    mailbox.open().vitals = monitor.vitals.clone();
    let mut feed = LiveFeed {
        shown: monitor.live().snapshot(window),
        live: Arc::clone(monitor.live()),
        header: Arc::new(monitor.header.clone()),
        notes,
        mailbox: Arc::clone(&mailbox),
        window,
        before_zero: Window::Recent,
        is_paused: false,
        is_due: true,
        savers: Vec::new(),
        deadline: ShutdownDeadline::default(),
    };
    let ended = thread::scope(|scope| {
        let builder = thread::Builder::new();
        let monitoring = builder.spawn_scoped(scope, || keep_time(monitor, &mailbox))?;
        let browse = panic::AssertUnwindSafe(|| tison_browser::browse(&mut feed, settings));
        let browsed = panic::catch_unwind(browse);
        mailbox.is_closed.store(true, Ordering::Relaxed);
        std::io::Result::Ok((browsed, monitoring.join()))
    });
    let (browsed, monitored) = ended.context("cannot start a thread")?;
    let browsed = browsed.unwrap_or_else(|payload| panic::resume_unwind(payload));
    let monitored = monitored.unwrap_or_else(|payload| panic::resume_unwind(payload));
    monitor.stop()?;
    monitor.flag_signals(&feed.deadline.signal)?;
    feed.savers.into_iter().for_each(|saver| drop(saver.join()));
    mailbox.open().saves.iter().for_each(|save| (monitor.console.message)(save));
    monitored.and(browsed.map(drop).map_err(Into::into))
}

/// Refreshes until the browser closes, and closes it when top must end.
fn keep_time(monitor: &mut Monitor, mailbox: &Mailbox) -> Result<()> {
    let mut ending = None;
    let mut awaits_names = false;
    while !mailbox.is_closed.load(Ordering::Relaxed) {
        if ending.is_some() {
            // The browser ends on a signal. It may not have been listening for the last one.
            kill_process(getpid(), Signal::TERM)?;
            thread::sleep(POLL_INTERVAL);
            continue;
        }
        match monitor.wait(Some(Instant::now() + POLL_INTERVAL)) {
            Ok(News::Stop) => ending = Some(Ok(())),
            Err(error) => ending = Some(Err(error)),
            Ok(News::None) if !awaits_names || monitor.live().is_naming() => {}
            Ok(news) => {
                // No refresh will bring the names of the last view.
                awaits_names = news == News::Ended;
                mailbox.post(|mail| (mail.vitals, mail.is_fresh) = (monitor.vitals.clone(), true));
            }
        }
    }
    ending.unwrap_or(Ok(()))
}

struct LiveFeed {
    live: Arc<Live>,
    header: Arc<Header>,
    notes: Vec<String>,
    mailbox: Arc<Mailbox>,
    shown: Snapshot,
    window: Window,
    /// The window that `z` goes back to.
    before_zero: Window,
    is_paused: bool,
    /// Whether a key has asked for a snapshot.
    is_due: bool,
    savers: Vec<thread::JoinHandle<()>>,
    deadline: ShutdownDeadline,
}

impl LiveFeed {
    fn choose(&mut self, window: Window) {
        if self.window != Window::LastInterval {
            self.before_zero = self.window;
        }
        self.window = window;
        self.is_due = true;
    }

    fn save(&mut self) -> Result<String> {
        anyhow::ensure!(!self.shown.profile.rows.is_empty(), "this window has no samples");
        let saving = SnapshotFile::create()?;
        let name = saving.path.display().to_string();
        let answer = format!("Saving this window as {name}");
        let snapshot = self.shown.clone();
        let header = Arc::clone(&self.header);
        let mailbox = Arc::clone(&self.mailbox);
        let deadline = self.deadline.clone();
        let saver = thread::Builder::new().spawn(move || {
            let outcome = match saving.write(&snapshot, &header, &deadline) {
                Ok(()) => format!("Saved {name}; open it with `tison report -i {name}`."),
                Err(error) => format!("Not saved: {error:#}."),
            };
            mailbox.post(|mail| mail.saves.push(outcome));
        });
        self.savers.push(saver.context("cannot start a thread")?);
        Ok(answer)
    }
}

impl Feed for LiveFeed {
    fn start(&mut self, waker: Waker) {
        let _ = self.mailbox.waker.set(waker);
    }

    fn snapshot(&mut self) -> Option<Arc<Profile>> {
        let is_fresh = mem::take(&mut self.mailbox.open().is_fresh) && !self.is_paused;
        (mem::take(&mut self.is_due) || is_fresh).then(|| {
            self.shown = self.live.snapshot(self.window);
            self.shown.joined_profile()
        })
    }

    fn has_counts(&self) -> bool {
        self.shown.window != Window::Recent
    }

    fn status(&self) -> Status {
        let Mail { vitals, saves, .. } = &*self.mailbox.open();
        let alerts = [
            (vitals.fate.is_some(), "target exited"),
            (self.is_paused, "paused"),
            (saves.len() < self.savers.len(), "saving"),
        ];
        let alerts: Vec<_> = alerts.iter().filter(|alert| alert.0).map(|alert| alert.1).collect();
        let notes = saves.last().into_iter().chain(&vitals.fate).chain(&self.notes);
        Status {
            title: format!("top: {}", vitals.subject),
            facts: vitals.figures(&self.shown),
            alert: (!alerts.is_empty()).then(|| alerts.join(", ")),
            notes: notes.cloned().collect(),
        }
    }

    fn keys(&self) -> Vec<FeedKey> {
        let key = |keys, label, help| FeedKey { keys, label, help };
        let pause = if self.is_paused { "resume" } else { "pause" };
        vec![
            key(
                "wW",
                "window",
                "The next window: recent, which decays; since start; last interval",
            ),
            key("zZ", "", "The last interval alone, and back"),
            key("p ", pause, "Hold the screen, and let it go; sampling goes on"),
            key("S", "save", "Save this window as a recording, for report and annotate"),
        ]
    }

    fn press(&mut self, key: char) -> Option<String> {
        match (key, self.window) {
            ('z' | 'Z', Window::LastInterval) => self.choose(self.before_zero),
            ('z' | 'Z', _) | ('w' | 'W', Window::SinceStart) => self.choose(Window::LastInterval),
            ('w' | 'W', Window::Recent) => self.choose(Window::SinceStart),
            ('w' | 'W', _) => self.choose(Window::Recent),
            ('S', _) => {
                return Some(self.save().unwrap_or_else(|why| format!("Not saved: {why:#}")));
            }
            _ => (self.is_due, self.is_paused) = (self.is_paused, !self.is_paused),
        }
        None
    }
}
