//! What there is to say of an input once it has been read.

use std::sync::Arc;

use anyhow::{bail, ensure};
use tison_format::{FileWatch, Header};
use tison_profile::{Job, Quality, RankState};
use tison_replay::Outcome;
use tison_views::limits::gap_notes;

use crate::observer::Observer;

/// What there is to say about a recording once it has been read.
pub struct Origin {
    /// The name to use in messages.
    pub name: String,
    /// Empty for a job.
    pub header: Arc<Header>,
    pub(crate) watch: FileWatch,
    pub(crate) observer: &'static dyn Observer,
}

impl Origin {
    /// For output that has no place to say so itself.
    pub fn warn_of_losses(&self, quality: &Quality) {
        if let lost @ 1.. = quality.lost {
            self.observer.warn(&format!("{}: samples lost while recording: {lost}", self.name));
        }
    }

    /// What [`Origin::finish`] will say, the worst first.
    pub fn troubles(&self, outcome: &Outcome) -> Vec<String> {
        let damage = outcome.damage.iter().map(|it| format!("Only the start was read: {it}"));
        damage.chain(self.warnings(outcome)).collect()
    }

    fn warnings(&self, outcome: &Outcome) -> Vec<String> {
        let name = &self.name;
        let unfinished = self.header.is_unfinished.then(|| {
            format!(
                "{name} is unfinished: its recorder was killed, could not write, or still runs; all that it wrote was read"
            )
        });
        let counts = [
            ("buffers of hardware trace not decoded", outcome.trace_buffers),
            ("records of unknown types skipped", outcome.unknown_records),
            ("samples of no known event skipped", outcome.unknown_samples),
        ];
        let counts = counts.into_iter().filter(|&(_, count)| count > 0);
        let skipped = counts.map(|(what, count)| format!("{name}: {what}: {count}"));
        let others = outcome.warnings.iter().map(ToString::to_string);
        unfinished.into_iter().chain(skipped).chain(others).collect()
    }

    /// Warns of what was skipped. Damage is an error, to be raised after the output is written.
    pub fn finish(&self, outcome: Outcome) -> anyhow::Result<()> {
        let name = &self.name;
        ensure!(
            !self.watch.was_overwritten(),
            "{name} was overwritten while it was read, so the result may be wrong; read it again"
        );
        self.warnings(&outcome).iter().for_each(|warning| self.observer.warn(warning));
        match outcome.damage {
            None => Ok(()),
            Some(damage) => bail!(
                "{name}: {damage}; all that comes before was read, so copy or record it again for the rest"
            ),
        }
    }
}

/// Names the ranks that are not whole. Damage is an error, as it is in a single recording.
pub fn finish_job(name: &str, job: &Job, observer: &dyn Observer) -> anyhow::Result<()> {
    gap_notes(job).into_iter().for_each(|note| observer.warn(&format!("{name}: {note}")));
    let is_damaged = |state| matches!(state, RankState::Damaged | RankState::Unreadable);
    if let Some(rank) = job.ranks.iter().find(|rank| is_damaged(rank.state)) {
        bail!(
            "{name}: the recording of rank {} is damaged, and all that is sound was read; \
             `tison report --stats` on its file tells where",
            rank.number
        );
    }
    Ok(())
}
