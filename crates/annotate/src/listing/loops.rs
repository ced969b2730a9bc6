//! A function's loops, with their weights and their arithmetic.

use tison_disasm::Flow;

use super::Listing;
use crate::{Verdict, Weights, cycles, percent};

/// The percentage of a function's samples from which a loop's own instructions are hot.
const HOT_PERCENT: f64 = 5.0;
/// The code after a call of one of these is not reached from it.
const NEVER_RETURN: &[&str] = &[
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "__assert_fail",
    "__stack_chk_fail",
    "__chk_fail",
    "__fortify_fail",
    "__libc_fatal",
    "__libc_message",
    "malloc_printerr",
    "longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "pthread_exit",
    "__cxa_throw",
    "__cxa_rethrow",
    "_Unwind_Resume",
    "std::terminate",
    "panic",
];
const NEVER_RETURN_PREFIXES: &[&str] = &[
    "std::__throw_",
    "_gfortran_runtime_error",
    "_gfortran_os_error",
    "_gfortran_stop_",
    "core::panicking::",
    "core::option::unwrap_failed",
    "core::option::expect_failed",
    "core::result::unwrap_failed",
    "core::slice::index::slice_",
    "core::str::slice_error_fail",
    "core::cell::panic_",
    "alloc::raw_vec::handle_error",
    "alloc::alloc::handle_alloc_error",
    "runtime.panic",
    "runtime.gopanic",
    "runtime.throw",
    // Go's functions start again after this, which is no loop.
    "runtime.morestack",
];

/// Instructions that can run again and again. Others may lie among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The instruction at which it is entered.
    pub(crate) entry: usize,
    /// Its first instruction.
    pub first: usize,
    /// Its last instruction.
    pub last: usize,
    /// The loop around it.
    pub(crate) parent: Option<usize>,
    /// How many loops are around it.
    pub depth: usize,
    /// Its samples, with those of its inner loops.
    pub(crate) total: Weights,
    /// Its samples outside its inner loops.
    pub(crate) own: Weights,
    /// Its arithmetic outside its inner loops.
    pub verdict: Verdict,
}

impl Listing {
    /// The loops whose own instructions have 5% of the function's samples of some event.
    pub fn hot_loops(&self) -> impl Iterator<Item = (usize, &Loop)> {
        self.loops.iter().enumerate().filter(|(_, it)| {
            let mut columns = self.columns.iter().enumerate();
            columns.any(|(index, column)| percent(it.own.get(index), column.local) >= HOT_PERCENT)
        })
    }

    /// A loop in one line, as in `loop 11c0-11e8, 98.20%: vector, 256-bit, 4 x f64`.
    pub fn describe_loop(&self, index: usize) -> String {
        let it = &self.loops[index];
        let [first, last] =
            [it.first, it.last].map(|at| self.instructions[at].decoded.step.address);
        let lead = self.lead_column();
        let whole = self.columns.get(lead).map(|column| column.local).unwrap_or_default();
        let has_inner = self.loops.get(index + 1).is_some_and(|next| next.parent == Some(index));
        let part = if has_inner { " outside its inner loops" } else { "" };
        format!(
            "loop {first:x}-{last:x}, {:.2}%{part}: {}",
            percent(it.own.get(lead), whole),
            it.verdict
        )
    }
}

pub(super) fn find(listing: &mut Listing) {
    let cycles = cycles::find(listing.instructions.len(), edges(listing).into_iter());
    for (index, cycle) in cycles.into_iter().enumerate() {
        let mut total = Weights::default();
        for &member in &cycle.members {
            total.add(&listing.instructions[member].weights);
            listing.instructions[member].in_loop = Some(index);
        }
        listing.loops.push(Loop {
            entry: cycle.entry,
            first: cycle.members[0],
            last: cycle.members[cycle.members.len() - 1],
            parent: cycle.parent,
            depth: cycle.depth,
            total,
            own: Weights::default(),
            verdict: Verdict::default(),
        });
    }
    for instruction in &listing.instructions {
        let Some(inner) = instruction.in_loop.map(|index| &mut listing.loops[index]) else {
            continue;
        };
        inner.own.add(&instruction.weights);
        instruction.decoded.arithmetic.into_iter().for_each(|it| inner.verdict.add(it));
    }
}

fn edges(listing: &Listing) -> Vec<(usize, usize)> {
    let mut edges: Vec<_> = listing.arrows.jumps.iter().map(|jump| (jump.from, jump.to)).collect();
    let mut is_target = vec![false; listing.instructions.len()];
    edges.iter().for_each(|&(_, to)| is_target[to] = true);
    let mut cases = Vec::new();
    let mut switches = Vec::new();
    let mut falls_in = true;
    for (index, instruction) in listing.instructions.iter().enumerate() {
        let decoded = &instruction.decoded;
        if !falls_in && !is_target[index] {
            if decoded.mnemonic.starts_with("nop") || decoded.mnemonic == "xchg" {
                continue;
            }
            cases.push(index);
        } else if falls_in && index > 0 {
            edges.push((index - 1, index));
        }
        falls_in = match decoded.step.flow {
            Flow::Next | Flow::Branch(_) | Flow::SystemCall => true,
            Flow::Call(_) => listing.target(index).is_none_or(|target| returns(&target.name)),
            Flow::Jump(_) | Flow::Return | Flow::Trap | Flow::Undecoded => false,
        };
        if decoded.step.flow == Flow::Jump(None) && decoded.step.reference.is_none() {
            switches.push(index);
        }
    }
    // Code that nothing else reaches is the cases of a switch. With several, whose is not known.
    if let [switch] = switches[..] {
        edges.extend(cases.into_iter().map(|case| (switch, case)));
    }
    edges
}

fn returns(name: &str) -> bool {
    let name = name.split(['@', '(']).next().unwrap_or(name);
    !NEVER_RETURN.contains(&name)
        && !NEVER_RETURN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
