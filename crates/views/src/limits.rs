//! What limits a profile, for the views that have less room for it than a report.

use tison_format::range_text;
use tison_profile::{Job, Profile, Quality, RankState};

use crate::quality;

/// What a profile cannot show. Both lists can hold untrusted names.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// The figures of a report's heading that are not 0.
    pub figures: Vec<String>,
    /// Sentences on what is large enough to mislead.
    pub warnings: Vec<String>,
}

impl Limits {
    /// `troubles` are what went wrong in reading it. They come first.
    pub fn new(quality: &Quality, troubles: Vec<String>) -> Self {
        let mut figures = quality::figures(quality);
        figures.retain(|figure| !is_zero(figure));
        let mut warnings = troubles;
        warnings.extend(quality::remedies(quality).into_iter().map(|(_, remedy)| remedy));
        Self { figures, warnings }
    }

    /// The same, with the ranks that are not whole.
    pub fn of_profile(profile: &Profile, mut troubles: Vec<String>) -> Self {
        troubles.extend(gap_notes(&profile.job));
        Self::new(&profile.quality, troubles)
    }

    /// The warnings, and then the figures.
    pub fn lines(self) -> Vec<String> {
        [self.warnings, self.figures].concat()
    }
}

/// A sentence for each kind of rank that is not whole.
pub fn gap_notes(job: &Job) -> Vec<String> {
    let note = |(state, ranks): (RankState, Vec<_>)| {
        let what = match state {
            RankState::Whole => "that are whole",
            RankState::Signalled => "whose program died of a signal, with samples up to then",
            RankState::Killed => "whose recorder was killed, with samples up to then",
            RankState::Damaged => "whose file is damaged, with samples up to there",
            RankState::Unreadable => "whose file cannot be read, with no samples",
            RankState::Missing => "that are missing, with no samples",
        };
        format!("Ranks {what}: {}", range_text(&ranks))
    };
    job.gaps().into_iter().map(note).collect()
}

/// A figure is the first number in its line.
fn is_zero(figure: &str) -> bool {
    figure.split(' ').find_map(|word| word.parse().ok()) == Some(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_figures_above_zero_are_kept() {
        let whole =
            Quality { samples: 1000, unwound: 1000, unnamed: Some(0), ..Quality::default() };
        assert_eq!(Limits::new(&whole, Vec::new()).lines(), [""; 0]);
        let limits = Limits::new(&Quality { truncated: 1, ..whole }, Vec::new());
        assert!(matches!(&limits.lines()[..], [only] if only.contains("1 of 1000")));
    }
}
