//! What is said above the table.

use tison_replay::{Snapshot, Window};

#[derive(Clone, Default)]
pub struct Vitals {
    /// Whom it samples, and how often.
    pub subject: String,
    /// Our CPU time in the last interval, as a share of one CPU.
    pub own_share: f64,
    /// What has become of the target, once it has ended.
    pub fate: Option<String>,
}

impl Vitals {
    /// The most important come first, since a narrow screen drops the rest.
    pub fn figures(&self, snapshot: &Snapshot) -> Vec<String> {
        let quality = &snapshot.profile.quality;
        let since = if snapshot.window == Window::Recent { " so far" } else { "" };
        let figures = [
            Some(format!("Window: {}", snapshot.window)),
            Some(format!("{} lost", quality.lost)),
            Some(format!("own CPU {:.1}%", 100.0 * self.own_share)),
            (quality.throttles > 0).then(|| format!("throttled {} times", quality.throttles)),
            Some(format!("{} samples{since}", quality.samples)),
            (quality.truncated > 0).then(|| format!("{} stacks truncated", quality.truncated)),
            snapshot.is_thinned.then(|| "rare stacks merged".into()),
        ];
        figures.into_iter().flatten().collect()
    }
}
