//! Jumps within a function, laid out in lanes beside its instructions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

const MOST_LANES: usize = 5;
/// In instructions. A longer arrow from code that never ran would only cross the hot ones.
const LONGEST_COLD: usize = 60;

/// A jump between two instructions of a listing, by their indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jump {
    pub(crate) from: usize,
    /// Its target.
    pub to: usize,
    /// 0 is next to the text. `None` for a jump that is not drawn, as others matter more.
    pub(crate) lane: Option<usize>,
}

impl Jump {
    pub(crate) fn direction(&self) -> char {
        if self.to <= self.from { '↑' } else { '↓' }
    }

    fn span(&self) -> (usize, usize) {
        (self.from.min(self.to), self.from.max(self.to))
    }

    fn length(&self) -> usize {
        self.from.abs_diff(self.to)
    }
}

/// The arrows of a listing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arrows {
    /// Every jump within the function, in order of `from`.
    pub(crate) jumps: Vec<Jump>,
    lanes: Lanes,
    is_target: Vec<bool>,
}

/// For each lane, the last instruction of each arrow by its first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Lanes(Vec<BTreeMap<usize, usize>>);

impl Lanes {
    fn place(&mut self, (first, last): (usize, usize)) -> Option<usize> {
        let is_free = |lane: &BTreeMap<usize, usize>| {
            lane.range(..=last).next_back().is_none_or(|(_, &end)| end < first)
        };
        let lane =
            self.0.iter().position(is_free).or(Some(self.0.len()).filter(|&it| it < MOST_LANES))?;
        self.0.resize_with(self.0.len().max(lane + 1), BTreeMap::new);
        self.0[lane].insert(first, last);
        Some(lane)
    }

    /// From the outermost lane, the span of the arrow that passes or touches an instruction.
    fn at(&self, at: usize) -> impl Iterator<Item = Option<(usize, usize)>> {
        self.0.iter().rev().map(move |lane| {
            let (&first, &last) = lane.range(..=at).next_back()?;
            (at <= last).then_some((first, last))
        })
    }
}

impl Arrows {
    /// `heat` is each instruction's weight. Jumps near hot instructions get their lanes first.
    pub(crate) fn new(mut jumps: Vec<Jump>, heat: &[u64]) -> Self {
        let near = |at: usize| heat[at.saturating_sub(6)..=at].iter().copied().max().unwrap_or(0);
        let mut order: Vec<&mut Jump> = jumps.iter_mut().collect();
        order.retain(|jump| jump.length() <= LONGEST_COLD || near(jump.from) > 0);
        order.sort_by_cached_key(|jump| (Reverse(near(jump.from)), jump.length()));
        let mut trial = Lanes::default();
        order.retain(|jump| trial.place(jump.span()).is_some());
        // Laid out again from the shortest, the chosen arrows nest and seldom cross.
        order.sort_by_key(|jump| jump.length());
        let mut lanes = Lanes::default();
        order.into_iter().for_each(|jump| jump.lane = lanes.place(jump.span()));
        let mut is_target = vec![false; heat.len()];
        jumps.iter().for_each(|jump| is_target[jump.to] = true);
        Self { jumps, lanes, is_target }
    }

    /// The jump that an instruction makes.
    pub fn jump_at(&self, instruction: usize) -> Option<&Jump> {
        self.jumps.get(self.jumps.binary_search_by_key(&instruction, |jump| jump.from).ok()?)
    }

    /// The margin of an instruction, such as `│┌→`. It ends in `↑` or `↓` at a jump.
    pub fn beside(&self, instruction: usize) -> String {
        let mut is_joined = false;
        let cell = |span| {
            let (alone, joined, joins) = match span {
                Some((first, last)) if first == last => ('─', '─', true),
                Some((first, _)) if first == instruction => ('┌', '┬', true),
                Some((_, last)) if last == instruction => ('└', '┴', true),
                Some(_) => ('│', '┼', false),
                None => (' ', '─', false),
            };
            let cell = if is_joined { joined } else { alone };
            is_joined |= joins;
            cell
        };
        let tip = if self.is_target[instruction] { '→' } else { ' ' };
        let tip = self.jump_at(instruction).map_or(tip, Jump::direction);
        self.lanes.at(instruction).map(cell).chain([tip]).collect()
    }

    /// The margin of lines between an instruction and the one before it.
    pub fn above(&self, instruction: usize) -> String {
        let cell = |span| match span {
            Some((first, _)) if first < instruction => '│',
            _ => ' ',
        };
        self.lanes.at(instruction).map(cell).chain([' ']).collect()
    }
}
