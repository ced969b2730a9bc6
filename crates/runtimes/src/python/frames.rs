//! A thread's Python frames, each with its place on the native stack.

use super::layout::{CFRAME_CURRENT, CFRAME_PREVIOUS, Layout, Linking, PTHREAD};
use crate::cached::Cached;
use crate::{NativeStack, Role};

const MOST_FRAMES: usize = 4000;
/// Frames with this owner, or a later one, run no code of the program.
const OWNED_BY_INTERPRETER: u8 = 3;
/// Where glibc and musl keep a thread's id in its descriptor.
const TID_OFFSETS: [u64; 3] =
    if cfg!(target_arch = "aarch64") { [208, 32, 40] } else { [720, 48, 56] };

pub(super) struct Frame {
    pub address: u64,
    /// It lies in the native frame that runs this one.
    pub stack_address: u64,
}

pub(super) struct Thread<'a, 'b> {
    pub layout: &'a Layout,
    pub stack: NativeStack<'a>,
    /// Its id in its own namespace.
    pub inner_tid: i32,
    pub memory: &'a mut Cached<'b>,
}

impl Thread<'_, '_> {
    /// Tries the thread state `hint` first. Returns the one that is this thread's, with its frames.
    pub fn find(&mut self, runtime: u64, hint: u64) -> Option<(u64, Vec<Frame>)> {
        if let Some(frames) = self.frames(hint) {
            return Some((hint, frames));
        }
        let mut interpreter = self.memory.word(runtime, self.layout.first_interpreter)?;
        loop {
            let mut state = self.memory.word(interpreter, self.layout.first_thread)?;
            while state != 0 {
                if let Some(frames) = self.frames(state) {
                    return Some((state, frames));
                }
                state = self.memory.word(state, self.layout.next_thread)?;
            }
            interpreter = self.memory.word(interpreter, self.layout.next_interpreter)?;
        }
    }

    /// Leaf first. `None` unless `state` is this thread's, and has frames.
    fn frames(&mut self, state: u64) -> Option<Vec<Frame>> {
        let current = self.memory.word(state, self.layout.current_frame)?;
        let frames = match self.layout.linking {
            Linking::OneToOne => self.is_own(state).then(|| self.paired(current))??,
            Linking::CFrames => self.of_cframes(current)?,
            Linking::EntryFrames { owner, is_behind_cframe } => {
                let first = if is_behind_cframe { self.memory.word(current, 0)? } else { current };
                self.between_entries(first, owner)?
            }
        };
        (!frames.is_empty() && frames.is_sorted_by_key(|frame| frame.stack_address))
            .then_some(frames)
    }

    fn is_own(&mut self, state: u64) -> bool {
        let descriptor = self.memory.word(state, PTHREAD).unwrap_or(0);
        TID_OFFSETS
            .iter()
            .any(|&offset| self.memory.int(descriptor, offset) == Some(self.inner_tid))
    }

    /// Appends the frames from `first` up to `end`.
    fn follow(
        &mut self,
        first: u64,
        end: u64,
        stack_address: u64,
        frames: &mut Vec<Frame>,
    ) -> Option<()> {
        let mut address = first;
        while address != end {
            (frames.len() < MOST_FRAMES).then(|| frames.push(Frame { address, stack_address }))?;
            address = self.memory.word(address, self.layout.previous)?;
        }
        Some(())
    }

    fn paired(&mut self, current: u64) -> Option<Vec<Frame>> {
        let mut frames = Vec::new();
        self.follow(current, 0, u64::MAX, &mut frames)?;
        let NativeStack { frames: natives, is_whole, .. } = self.stack;
        let evals: Vec<_> = natives.iter().filter(|native| native.role == Role::Eval).collect();
        let is_leaf_eval = natives.first()?.role == Role::Eval;
        // In its first and last instructions, the eval function has no frame.
        let idle = usize::from(is_whole && evals.len() == frames.len() + 1);
        if if is_whole { evals.len() < frames.len() } else { is_leaf_eval } {
            return None;
        }
        for (frame, eval) in frames.iter_mut().zip(&evals[idle..]) {
            frame.stack_address = eval.sp;
        }
        Some(frames)
    }

    fn of_cframes(&mut self, mut cframe: u64) -> Option<Vec<Frame>> {
        self.stack.holds(cframe).then_some(())?;
        let mut frames = Vec::new();
        // The last is in the thread state.
        while let outer @ 1.. = self.memory.word(cframe, CFRAME_PREVIOUS)? {
            let first = self.memory.word(cframe, CFRAME_CURRENT)?;
            let end = self.memory.word(outer, CFRAME_CURRENT)?;
            self.follow(first, end, cframe, &mut frames)?;
            cframe = outer;
        }
        Some(frames)
    }

    fn between_entries(&mut self, mut address: u64, owner: u64) -> Option<Vec<Frame>> {
        let mut frames: Vec<Frame> = Vec::new();
        let mut placed = 0;
        while address != 0 && frames.len() < MOST_FRAMES {
            let [owner] = self.memory.field(address, owner)?;
            if owner < OWNED_BY_INTERPRETER {
                frames.push(Frame { address, stack_address: 0 });
            } else if placed == 0 && !frames.is_empty() && !self.stack.holds(address) {
                return None;
            } else {
                frames[placed..].iter_mut().for_each(|frame| frame.stack_address = address);
                placed = frames.len();
            }
            address = self.memory.word(address, self.layout.previous)?;
        }
        (address == 0 && placed == frames.len()).then_some(frames)
    }
}
