//! Where records come from.

mod trace;
mod trace_filter;
mod user_processes;

use tison_format::Batch;

pub(crate) use self::trace::TracePlan;
pub(crate) use self::user_processes::UserProcesses;

/// Records of a running target. It gives a batch, perhaps empty, at least ten times a second, since
/// nothing is written past the watermark of the slowest source.
pub type Source = Box<dyn Iterator<Item = Batch> + Send>;

/// The batches of all `sources`. Each has the lowest watermark among those that have not ended.
pub fn merge(sources: Vec<Source>) -> impl Iterator<Item = Batch> + Send {
    let mut running: Vec<(u64, Source)> = sources.into_iter().map(|source| (0, source)).collect();
    std::iter::from_fn(move || {
        loop {
            let slowest = (0..running.len()).min_by_key(|&index| running[index].0)?;
            let (watermark, source) = &mut running[slowest];
            let Some(batch) = source.next() else {
                drop(running.remove(slowest));
                continue;
            };
            *watermark = batch.watermark;
            let lowest = running.iter().map(|&(watermark, _)| watermark).min()?;
            return Some(Batch { watermark: lowest, ..batch });
        }
    })
}
