//! `--switch-output`: when a new file is due, and closing the old ones while recording goes on.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{fs, io, panic};

use anyhow::Result;
use tison_capture::Clock;
use tison_profile::Share;
use tison_replay::{Naming, SegmentSummary};
use tison_symbolize::KeptFiles;

use super::closing::{FinishedFile, ShutdownDeadline, UnfinishedFile};
use crate::{Destination, Notice, Switch};

/// Each file that waits holds a descriptor. With this many, lines and code are left to the reader.
const LONGEST_BACKLOG: usize = 32;

/// Gets what happens to each file while the recording goes on.
pub(super) type Notify = Box<dyn Fn(Notice) + Send>;

pub(super) struct Rotation {
    rule: Switch,
    clock: Clock,
    /// Set to ask for a new file.
    pub request: Arc<AtomicBool>,
    /// Times on the records' clock. A file ends once it has every record from before one of them.
    requested_at: Option<u64>,
    due_at: Option<u64>,
    queue: mpsc::Sender<UnfinishedFile>,
    closer: JoinHandle<Series>,
    kept_files: KeptFiles,
}

/// The files of a run that have been closed.
pub(super) struct Series {
    destination: Destination,
    notify: Notify,
    kept: VecDeque<PathBuf>,
    pub count: usize,
    pub size: u64,
    /// `None` once a file does not tell.
    pub unnamed: Option<u64>,
    pub unnamed_weight: Option<Share>,
    pub has_failed: bool,
    /// What files lack, and how many of them do.
    notices: BTreeMap<Notice, usize>,
}

impl Rotation {
    pub fn start(
        rule: Switch,
        clock: Clock,
        destination: &Destination,
        deadline: ShutdownDeadline,
        notify: Notify,
    ) -> io::Result<Self> {
        let (queue, waiting) = mpsc::channel::<UnfinishedFile>();
        let mut series = Series::new(destination, notify);
        let kept_files = KeptFiles::default();
        let closer = thread::Builder::new().name("closer".into()).spawn(move || {
            let mut backlog = VecDeque::new();
            while let Some(ended) = backlog.pop_front().or_else(|| waiting.recv().ok()) {
                backlog.extend(waiting.try_iter());
                series.close(ended, backlog.len() >= LONGEST_BACKLOG, &deadline);
            }
            series
        })?;
        let mut rotation = Self {
            rule,
            clock,
            request: Arc::default(),
            requested_at: None,
            due_at: None,
            queue,
            closer,
            kept_files,
        };
        rotation.due_at = rotation.period().map(|period| clock.now().saturating_add(period));
        Ok(rotation)
    }

    fn period(&self) -> Option<u64> {
        let Switch::Time(period) = self.rule else { return None };
        period.as_nanos().try_into().ok()
    }

    /// The time on the clock that [`Self::is_due`] takes.
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    pub fn size_limit(&self) -> Option<u64> {
        let Switch::Size(size) = self.rule else { return None };
        Some(size)
    }

    /// Whether to end a file that has all records from before `until`, and `size` bytes.
    pub fn is_due(&mut self, until: u64, size: u64) -> bool {
        if self.requested_at.is_none() && self.request.swap(false, Ordering::Relaxed) {
            self.requested_at = Some(self.clock.now());
        }
        // The last records come with the end of time, and belong in the last file.
        if until == u64::MAX {
            return false;
        }
        let is_requested = self.requested_at.take_if(|time| *time <= until).is_some();
        let passed = self.due_at.filter(|&time| time <= until).zip(self.period());
        if let Some((time, period)) = passed {
            self.due_at = Some(until - (until - time) % period + period);
        }
        is_requested || passed.is_some() || self.size_limit().is_some_and(|limit| size >= limit)
    }

    /// Lets a file use the debug files that were read for the one before.
    pub fn share_files_with(&self, summary: &mut SegmentSummary) {
        summary.kept_files = Some(self.kept_files.clone());
    }

    pub fn close(&self, mut ended: UnfinishedFile) {
        if let Some(summary) = &mut ended.summary {
            self.share_files_with(summary);
        }
        // The thread ends early only by a panic, which `finish` passes on.
        let _ = self.queue.send(ended);
    }

    /// Closes the last file with `close_last`, while the thread ends its work on the others.
    pub fn finish(
        self,
        close_last: impl FnOnce() -> Result<FinishedFile>,
    ) -> Result<(FinishedFile, Series)> {
        drop(self.queue);
        let last = close_last();
        let mut series = self.closer.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        let last = last?;
        series.add(&last);
        Ok((last, series))
    }
}

impl Series {
    fn new(destination: &Destination, notify: Notify) -> Self {
        Self {
            destination: destination.clone(),
            notify,
            kept: VecDeque::new(),
            count: 0,
            size: 0,
            unnamed: Some(0),
            unnamed_weight: None,
            has_failed: false,
            notices: BTreeMap::new(),
        }
    }

    fn close(&mut self, ended: UnfinishedFile, is_behind: bool, deadline: &ShutdownDeadline) {
        let destination = &self.destination;
        let has_detail = !destination.omits_symbols
            && (destination.stores_lines() || destination.embed().is_some());
        let naming = Naming { lines: destination.stores_lines() && !is_behind, kernel: true };
        let naming = (!destination.omits_symbols).then_some(naming);
        let embed = destination.embed().filter(|_| !is_behind);
        match ended.close(naming, embed, deadline) {
            Ok(mut closed) => {
                if is_behind && has_detail {
                    closed.notices.push(Notice::FellBehind);
                }
                self.add(&closed);
            }
            Err(error) => {
                self.has_failed = true;
                (self.notify)(Notice::FileFailed(format!("{error:#}")));
            }
        }
    }

    /// For the summary.
    pub fn notices(&self) -> Vec<Notice> {
        let counted = |(notice, &count): (&Notice, _)| Notice::InFiles {
            notice: Box::new(notice.clone()),
            count,
            all: self.count,
        };
        self.notices.iter().map(counted).collect()
    }

    fn add(&mut self, closed: &FinishedFile) {
        for notice in &closed.notices {
            *self.notices.entry(notice.clone()).or_default() += 1;
        }
        let weights = self.unnamed_weight.into_iter().chain(closed.quality.unnamed_weight);
        self.unnamed_weight = weights.reduce(Share::plus);
        self.count += 1;
        self.size += closed.size.unwrap_or(0);
        self.unnamed = self.unnamed.zip(closed.quality.unnamed).map(|(sum, more)| sum + more);
        if let Some(most) = self.destination.max_files {
            self.kept.push_back(closed.path.clone());
            if self.kept.len() > most.get() {
                self.remove_oldest();
            }
        }
        (self.notify)(Notice::FileFinished(closed.path.clone()));
    }

    fn remove_oldest(&mut self) {
        let Some(path) = self.kept.pop_front() else { return };
        // The user may have taken it away already.
        if let Err(error) = fs::remove_file(&path)
            && error.kind() != io::ErrorKind::NotFound
        {
            (self.notify)(Notice::NotRemoved { path, error: error.to_string() });
        }
    }
}
