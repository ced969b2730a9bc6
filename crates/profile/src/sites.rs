//! Numbers for frames, so that work on stacks is done by indexing.

use std::hash::Hash;
use std::ops::Range;

use hashbrown::HashMap;

use crate::{Code, Frame, Line, Location, LocationId, Symbol};

/// One frame of a location; or the location itself, if it has no frame.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub location: &'a Location,
    /// The index of the frame; 0 is the innermost.
    pub level: usize,
}

impl<'a> Site<'a> {
    pub fn innermost(location: &'a Location) -> Self {
        Self { location, level: 0 }
    }

    pub fn outermost(location: &'a Location) -> Self {
        Self { location, level: location.frames.len().saturating_sub(1) }
    }

    pub fn frame(self) -> Option<&'a Frame> {
        self.location.frames.get(self.level)
    }

    pub fn symbol(self) -> Symbol {
        let Self { location, level } = self;
        match self.frame() {
            Some(frame) if level + 1 < location.frames.len() => Symbol::Inlined(frame.function),
            Some(frame) => Symbol::Called(frame.function),
            None => Symbol::Unnamed(location.module, location.offset),
        }
    }

    pub fn line(self) -> Line {
        let location = self.location;
        match (self.frame(), location.symbol()) {
            (Some(&Frame { file: Some(file), line, .. }), _) => Line::Source(file, line),
            (_, Some(function)) => Line::InFunction(function, location.symbol_offset),
            (_, None) => Line::InModule(location.module, location.offset),
        }
    }
}

/// Numbers are copied this many at a time, which takes no branch for most locations.
const STRIDE: usize = 4;

/// A number for each site of each location.
#[derive(Debug)]
pub(crate) struct SiteNumbers {
    starts: Vec<u32>,
    /// With a stride of padding at the end.
    numbers: Vec<u32>,
}

impl SiteNumbers {
    pub fn new<'a>(code: &'a Code, mut number: impl FnMut(Site<'a>) -> u32) -> Self {
        let mut numbers = Vec::with_capacity(code.locations.len());
        let mut starts = vec![0];
        for location in code.locations.values() {
            let levels = 0..location.frames.len().max(1);
            numbers.extend(levels.map(|level| number(Site { location, level })));
            starts.push(numbers.len() as u32);
        }
        numbers.extend([0; STRIDE]);
        Self { starts, numbers }
    }

    /// Replaces the contents of `numbers` with those of a stack's sites, leaf first.
    pub fn of_stack(&self, stack: &[LocationId], numbers: &mut Vec<u32>) {
        numbers.clear();
        if self.numbers.len() + 1 == self.starts.len() + STRIDE {
            numbers.extend(stack.iter().map(|&location| self.numbers[usize::from(location)]));
            return;
        }
        let mut length = 0;
        numbers.resize(STRIDE * (stack.len() + 1), 0);
        for &location in stack {
            let sites = self.range(location);
            if sites.len() <= STRIDE {
                numbers[length..][..STRIDE].copy_from_slice(&self.numbers[sites.start..][..STRIDE]);
            } else {
                numbers.resize(numbers.len() + sites.len(), 0);
                numbers[length..][..sites.len()].copy_from_slice(&self.numbers[sites.clone()]);
            }
            length += sites.len();
        }
        numbers.truncate(length);
    }

    /// For each location, whether one of its sites has `number`.
    pub fn locations_with(&self, number: u32) -> Vec<bool> {
        let sites = self.starts.array_windows().map(|&[start, end]| start as usize..end as usize);
        sites.map(|sites| self.numbers[sites].contains(&number)).collect()
    }

    /// Where `number` first and last comes among a stack's sites. `has_it` is by location.
    pub fn span(
        &self,
        stack: &[LocationId],
        number: u32,
        has_it: &[bool],
    ) -> Option<(usize, usize)> {
        let has_it = |&location: &LocationId| has_it[usize::from(location)];
        let first = stack.iter().position(has_it)?;
        let last = stack.iter().rposition(has_it)?;
        let count =
            |part: &[LocationId]| part.iter().map(|&it| self.range(it).len()).sum::<usize>();
        let sites = |index: usize| self.numbers[self.range(stack[index])].iter();
        let before = count(&stack[..first]);
        Some((
            before + sites(first).position(|&it| it == number)?,
            before + count(&stack[first..last]) + sites(last).rposition(|&it| it == number)?,
        ))
    }

    /// Replaces each number with the one at that index of `new`.
    pub fn renumber(&mut self, new: &[u32]) {
        let count = self.numbers.len() - STRIDE;
        self.numbers[..count].iter_mut().for_each(|number| *number = new[*number as usize]);
    }

    fn range(&self, location: LocationId) -> Range<usize> {
        let index = usize::from(location);
        self.starts[index] as usize..self.starts[index + 1] as usize
    }
}

/// Gives each distinct item a number, counting up from 0.
pub(crate) struct Numbering<T> {
    pub items: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub fn new() -> Self {
        Self { items: Vec::new(), numbers: HashMap::default() }
    }

    pub fn number(&mut self, item: &T) -> u32 {
        if let Some(&number) = self.numbers.get(item) {
            return number;
        }
        let number = self.items.len() as u32;
        self.items.push(item.clone());
        self.numbers.insert(item.clone(), number);
        number
    }
}
