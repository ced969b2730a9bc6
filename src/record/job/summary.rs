//! What a job prints: one summary from its first rank, and a line from each rank in trouble.

use std::path::Path;

use tison_format::range_text;
use tison_format::trailer::Placement;
use tison_profile::{TimeShare, printable};
use tison_recorder::Destination;
use tison_views::quality::{percent, straying};

use crate::output::megabytes;
use crate::record::summary::quoted;
use crate::record::{Outcome, notices};

/// A rank that loses fewer than one sample in this many leaves that to the report.
const TOLERATED_LOSS: u64 = 20;

/// The figures are those of one rank, which cannot know the others'.
pub fn of_job(outcome: &Outcome, placement: &Placement, folder: Option<&Path>) -> String {
    let ranks = match (placement.size, placement.expected_ranks()) {
        (_, Some(some)) if !placement.recorded_ranks.is_empty() => {
            format!("Ranks {}", range_text(&some))
        }
        (Some(size), _) => format!("{size} ranks"),
        _ => "The ranks".into(),
    };
    let job = match placement.step_name() {
        name if name.is_empty() => name,
        name => format!(" of job {name}"),
    };
    let place = match folder {
        Some(folder) => format!("in {}", folder.display()),
        None => format!("each in a file like {}", outcome.path().display()),
    };
    let headline = format!("[ tison record: {ranks}{job}, {place} ]");
    let size = megabytes(outcome.written.size);
    let rank = placement.rank;
    let host = printable(&placement.host);
    let samples = outcome.samples();
    let next = folder.map(|folder| format!("  Next: tison report --ranks -i {}\n", quoted(folder)));
    format!(
        "{}\n  Rank {rank} on {host} wrote {size} ({samples} samples):\n{}{}",
        printable(&headline),
        outcome.findings(),
        next.unwrap_or_default()
    )
}

/// What went wrong for this rank, and may not have for the first.
pub fn trouble(outcome: &Outcome, destination: &Destination) -> Option<String> {
    let lost = outcome.written.quality.lost;
    let all = outcome.samples();
    let loss = (lost * TOLERATED_LOSS > lost + all)
        .then(|| format!("{} of its samples were lost; lower -F.", percent(lost, lost + all)));
    let loss = loss.or_else(|| outcome.traced.as_ref()?.losses());
    let notices = outcome.written.notices.iter().map(notices::text);
    let cut = outcome.written.is_cut_short.then(|| notices.collect::<Vec<_>>().join(" "));
    let is_misplaced = outcome.path() != destination.path && !destination.has_timestamps();
    let place = is_misplaced.then(|| format!("Its file is {}.", outcome.path().display()));
    let strayed = outcome.usage.strayed.map(|it| TimeShare { part: it.part, whole: it.whole });
    let parts: Vec<_> = [loss, straying(strayed), cut, place].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(" "))
}
