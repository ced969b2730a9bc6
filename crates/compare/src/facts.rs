//! How a run was recorded.

use tison_profile::{EventId, Profile, RankState};

/// Throttling lasts until the next tick of the kernel's timer, which runs at 100 Hz or more.
const LONGEST_THROTTLE_SECONDS: f64 = 0.01;

/// How a run was recorded. `None` is what the recording does not tell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// Such as `997 Hz`.
    pub rate: Option<String>,
    /// Whether the recorder watched what was running already, and did not start it.
    pub is_attached: Option<bool>,
    /// From the first sample to the last.
    pub seconds: Option<f64>,
    /// The kernel's release.
    pub kernel: Option<String>,
    /// The processor's model.
    pub cpu: Option<String>,
    /// Those of the command, without its name.
    pub arguments: Option<String>,
    /// Whether a warning may say only that they differ.
    pub hides_arguments: bool,
    /// The privilege levels that were sampled, such as `user space only`.
    pub levels: Option<&'static str>,
    /// How stacks were found, such as `frame pointers`.
    pub stack_method: Option<String>,
    /// Whether stacks were unwound from copies. A merged file tells no more of its method.
    pub is_unwound: Option<bool>,
    /// The ranks that were read.
    pub(crate) ranks: Option<usize>,
    /// The part of the samples that were lost.
    pub lost: f64,
    /// The part of the samples whose stacks do not reach their root.
    pub(crate) truncated: f64,
    /// How often the kernel paused the sampling.
    pub(crate) throttles: u64,
    /// Whether it is an instruction trace with gaps.
    pub(crate) has_gaps: bool,
    /// Whether a rank's program or recorder was killed.
    pub(crate) was_cut_short: bool,
}

impl Facts {
    /// The levels of a recording that leaves out the kernel.
    pub const USER_SPACE_ONLY: &str = "user space only";

    /// The least part of the run that the recording can cover, lost samples aside.
    pub(crate) fn least_covered(&self) -> f64 {
        if self.was_cut_short || self.has_gaps {
            return 0.0;
        }
        if self.throttles == 0 {
            return 1.0;
        }
        let paused = self.throttles as f64 * LONGEST_THROTTLE_SECONDS;
        self.seconds.map_or(0.0, |seconds| (1.0 - paused / seconds).max(0.0))
    }

    pub(crate) fn of_profile(profile: &Profile, event: EventId) -> Self {
        let quality = &profile.quality;
        let lost = profile.events[event].lost;
        let part = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let has_stacks = profile.events[event].has_stacks && quality.samples > 0;
        let read = profile.job.ranks.iter().filter(|rank| rank.state < RankState::Unreadable);
        Self {
            ranks: Some(read.clone().count().max(1)),
            lost: part(lost, lost.saturating_add(profile.total(event).samples)),
            truncated: part(quality.truncated, quality.unwound),
            throttles: quality.throttles,
            has_gaps: quality.gaps.as_ref().is_some_and(|gaps| !gaps.is_empty()),
            levels: quality.hidden_kernel.map(|_| Self::USER_SPACE_ONLY),
            is_unwound: has_stacks.then_some(quality.unwound > 0),
            was_cut_short: read.clone().any(|rank| rank.state != RankState::Whole),
            ..Self::default()
        }
    }
}

/// Whether two events count the same, however precisely their samples are placed.
pub fn is_same_event(one: &str, other: &str) -> bool {
    fn meaning(name: &str) -> (&str, Vec<char>) {
        let is_modifiers =
            |text: &str| text.chars().all(|letter| "ukhIGHpPSDWebR".contains(letter));
        let split = name.rsplit_once([':', '/']).filter(|(_, modifiers)| is_modifiers(modifiers));
        let (base, modifiers) = split.unwrap_or((name, ""));
        let levels = "ukh".chars().filter(|&level| modifiers.contains(level));
        let base = match base {
            "cpu-cycles" => "cycles",
            // Sampled, both are a timer that runs while the target is on a CPU.
            "task-clock" => "cpu-clock",
            base => base,
        };
        (base, levels.collect())
    }
    meaning(one) == meaning(other)
}
