//! Three views of the past.

use std::fmt;

use tison_profile::Quality;

use super::sums::Sums;

/// Which samples a live profile shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// All, but each refresh keeps 7/8 of the weight of those before.
    Recent,
    /// All, with their whole weight.
    SinceStart,
    /// Those between the last two refreshes.
    LastInterval,
}

impl fmt::Display for Window {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Recent => "recent",
            Self::SinceStart => "since start",
            Self::LastInterval => "last interval",
        })
    }
}

#[derive(Default)]
pub(super) struct Stretch {
    pub sums: Sums,
    /// What threads left unsampled. These keys have no locations, and their `samples` count threads.
    pub unsampled: Sums,
    pub quality: Quality,
}

#[derive(Default)]
pub(super) struct Windows {
    /// What has come since the last refresh.
    pub open: Stretch,
    last: Stretch,
    all: Stretch,
    /// Its counts of trouble do not decay, so they are those since the start.
    recent: Stretch,
}

impl Windows {
    /// Ends an interval. `position` is as for [`Sums::bound`].
    pub fn refresh<P: Ord>(&mut self, position: impl Fn(u32) -> P) {
        self.recent.sums.decay();
        self.recent.unsampled.decay();
        self.last = Stretch::default();
        self.extend_last(position);
    }

    /// Adds what has come since the last refresh to the interval that it ended.
    pub fn extend_last<P: Ord>(&mut self, position: impl Fn(u32) -> P) {
        let Stretch { sums, unsampled, quality } = std::mem::take(&mut self.open);
        for window in [&mut self.last, &mut self.all, &mut self.recent] {
            sums.rows().for_each(|(key, amount)| window.sums.add(key.clone(), amount));
            window.sums.bound(&position);
            unsampled.rows().for_each(|(key, amount)| window.unsampled.add(key.clone(), amount));
            window.unsampled.bound(|_| ());
            window.quality.add_counts(&quality);
        }
    }

    pub fn get(&self, window: Window) -> &Stretch {
        match window {
            Window::Recent => &self.recent,
            Window::SinceStart => &self.all,
            Window::LastInterval => &self.last,
        }
    }

    pub fn all_sums(&self) -> [&Sums; 4] {
        [&self.open.sums, &self.last.sums, &self.all.sums, &self.recent.sums]
    }
}

#[cfg(test)]
mod tests {
    use super::super::sums::tests::{key, samples};
    use super::*;

    fn interval(windows: &mut Windows, leaf: u32, count: u32) {
        windows.open.sums.add(key(&[leaf]), samples(count));
        windows.refresh(|leaf| leaf);
    }

    /// The periods of the leaves 0 and 1.
    fn periods(windows: &Windows, window: Window) -> [Option<f64>; 2] {
        let find = |leaf| windows.get(window).sums.rows().find(|(key, _)| key.leaf == leaf);
        [0, 1].map(|leaf| find(leaf).map(|(_, amount)| amount.period))
    }

    #[test]
    fn each_window_follows_a_change_of_phase_in_its_own_way() {
        let mut windows = Windows::default();
        for leaf in [0, 1, 1] {
            interval(&mut windows, leaf, 64);
        }
        assert_eq!(periods(&windows, Window::Recent), [Some(49_000.0), Some(120_000.0)]);
        assert_eq!(periods(&windows, Window::SinceStart), [Some(64_000.0), Some(128_000.0)]);
        assert_eq!(periods(&windows, Window::LastInterval), [None, Some(64_000.0)]);

        (0..60).for_each(|_| interval(&mut windows, 1, 64));
        assert_eq!(periods(&windows, Window::Recent)[0], None);
        assert_eq!(periods(&windows, Window::SinceStart)[0], Some(64_000.0));
    }
}
