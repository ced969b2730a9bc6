//! The start of a merged file: which run and which ranks it holds.

use prost::Message;
use tison_profile::{Job, Rank, RankState};

use super::{code_of, value_of};

const STATES: [RankState; 5] = [
    RankState::Whole,
    RankState::Signalled,
    RankState::Killed,
    RankState::Damaged,
    RankState::Unreadable,
];

#[derive(Clone, PartialEq, Message)]
pub(super) struct Outline {
    #[prost(string, tag = 1)]
    pub run: String,
    #[prost(string, tag = 2)]
    name: String,
    /// The first and the last rank of each range.
    #[prost(uint32, repeated, tag = 3)]
    expected: Vec<u32>,
    #[prost(message, repeated, tag = 4)]
    ranks: Vec<WireRank>,
}

#[derive(Clone, PartialEq, Message)]
struct WireRank {
    #[prost(uint32, tag = 1)]
    number: u32,
    #[prost(string, tag = 2)]
    host: String,
    #[prost(uint32, tag = 3)]
    state: u32,
}

impl Outline {
    pub fn new(run: &str, job: &Job) -> Self {
        let rank = |rank: &Rank| WireRank {
            number: rank.number,
            host: rank.host.clone(),
            state: code_of(&STATES, rank.state),
        };
        let ends = job.expected.iter().flat_map(|range| [*range.start(), *range.end()]);
        Self {
            run: run.into(),
            name: job.name.clone(),
            expected: ends.collect(),
            ranks: job.ranks.iter().map(rank).collect(),
        }
    }

    pub fn job(&self) -> Option<Job> {
        let rank = |rank: &WireRank| {
            Some(Rank {
                host: rank.host.clone(),
                ..Rank::new(rank.number, value_of(&STATES, rank.state)?)
            })
        };
        let (ends, _) = self.expected.as_chunks();
        Some(Job {
            name: self.name.clone(),
            expected: ends.iter().map(|&[first, last]| first..=last).collect(),
            ranks: self.ranks.iter().map(rank).collect::<Option<_>>()?,
        })
    }
}
