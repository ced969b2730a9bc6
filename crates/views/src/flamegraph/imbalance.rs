//! Colours that tell how unevenly a job's ranks share each function.

use foldhash::HashMap;
use tison_folded::{Frame, Kind};
use tison_profile::{Activity, Balance, Code, printable};

use super::palette::{BLUE, GREY, Meaning, SAND, Shades};

/// The least ratio of the slowest rank to the mean, with its colour.
const LEVELS: [(f64, &str, Shades); 4] = [
    (2.0, "2x or more", Shades(0xee6352, 0xee6352)),
    (1.5, "1.5x", Shades(0xf58f62, 0xf58f62)),
    (1.25, "1.25x", Shades(0xf9b67a, 0xf9b67a)),
    (1.1, "slowest rank 1.1x the mean", Shades(0xf8dc9a, 0xf8dc9a)),
];

/// For each function, the computation under it in the slowest rank, over the mean.
#[derive(Clone, Debug, Default)]
pub struct Imbalance(HashMap<String, Meaning>);

impl Imbalance {
    /// A difference that sampling alone could make counts as none.
    pub fn new(balance: &Balance, code: &Code) -> Self {
        // Namesakes in different modules are one frame, which gets the colour of the heaviest.
        let mut functions = Vec::from_iter(&balance.functions);
        functions.sort_by(|a, b| a.computation.mean.total_cmp(&b.computation.mean));
        let meanings = functions.into_iter().map(|function| {
            let spread = function.computation;
            let is_real = balance.is_above_noise(spread.saving(), spread.mean);
            let level = LEVELS
                .iter()
                .zip((1..=4).rev())
                .find(|(level, _)| is_real && spread.imbalance() >= level.0);
            let (order, label, shades) = match level {
                Some((&(_, label, shades), order)) => (order, label, shades),
                None if spread.max == 0.0 && function.activity != Activity::Computation => {
                    (5, "MPI or OpenMP runtime", BLUE)
                }
                None => (0, "even, or too few samples to tell", SAND),
            };
            let name = printable(&code.functions[function.function].name).into_owned();
            (name, Meaning { order, label: Some(label), shades })
        });
        Self(meanings.collect())
    }

    pub(super) fn meaning(&self, frame: &Frame) -> Meaning {
        let known = self.0.get(frame.label()).filter(|_| frame.kind != Kind::Thread);
        known.copied().unwrap_or(Meaning { order: 6, label: Some("not compared"), shades: GREY })
    }
}
