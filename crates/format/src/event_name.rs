//! A name for an event whose recording does not give one.

use crate::{Attr, AttrFlags};

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const CACHE_ACCESSES: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

impl Attr {
    /// Every hardware, software and cache event that the kernel defines, with its name.
    pub fn generic_events() -> impl Iterator<Item = (String, Self)> {
        let event = |kind, config: usize| Self { kind, config: config as u64, ..Self::default() };
        let listed = move |kind, names: &'static [&str]| {
            names.iter().enumerate().map(move |(config, &name)| (name.into(), event(kind, config)))
        };
        let caches = (0..CACHES.len() * 6).filter_map(move |index| {
            let cache = index / 6;
            let access = index / 2 % 3;
            let result = index % 2;
            let attr = event(Self::TYPE_HW_CACHE, cache | access << 8 | result << 16);
            Some((attr.cache_name()?, attr))
        });
        let hardware = listed(Self::TYPE_HARDWARE, &HARDWARE);
        hardware.chain(listed(Self::TYPE_SOFTWARE, &SOFTWARE)).chain(caches)
    }

    /// The name that perf derives from the attr alone, with modifiers: `cycles:u`, `raw 0xc0`.
    pub(crate) fn generic_name(&self) -> String {
        let listed =
            |names: &[&str], index: u64| names.get(index as usize).map(|&name| name.into());
        let base = match self.kind {
            Self::TYPE_HARDWARE => listed(&HARDWARE, self.config & 0xffff_ffff),
            Self::TYPE_SOFTWARE => listed(&SOFTWARE, self.config),
            Self::TYPE_HW_CACHE => self.cache_name(),
            Self::TYPE_RAW => Some(format!("raw {:#x}", self.config)),
            Self::TYPE_TRACEPOINT => return "unknown tracepoint".into(),
            Self::TYPE_BREAKPOINT => Some(format!("mem:{:#x}", self.config1)),
            _ => None,
        };
        let Some(base) = base else { return format!("unknown attr type: {}", self.kind) };
        let modifiers = self.modifiers();
        if modifiers.is_empty() { base } else { format!("{base}:{modifiers}") }
    }

    fn cache_name(&self) -> Option<String> {
        let [cache, access, result, ..] = self.config.to_le_bytes().map(usize::from);
        Some(format!("{}-{}", CACHES.get(cache)?, CACHE_ACCESSES.get(access)?.get(result)?))
    }

    fn modifiers(&self) -> String {
        let included = |levels: &[(AttrFlags, char)]| -> String {
            let levels = levels.iter().filter(|(excluded, _)| !self.flags.contains(*excluded));
            levels.map(|&(_, letter)| letter).collect()
        };
        let mut text = included(&[
            (AttrFlags::EXCLUDE_KERNEL, 'k'),
            (AttrFlags::EXCLUDE_USER, 'u'),
            (AttrFlags::EXCLUDE_HV, 'h'),
        ]);
        if text.len() == 3 {
            text.clear();
        }
        text.push_str(&"p".repeat(self.precise_ip.into()));
        // perf excludes guests by default unless another modifier was given.
        let is_default = self.flags.contains(AttrFlags::EXCLUDE_GUEST) == text.is_empty();
        if self.flags.contains(AttrFlags::EXCLUDE_HOST) || !is_default {
            text += &included(&[(AttrFlags::EXCLUDE_HOST, 'H'), (AttrFlags::EXCLUDE_GUEST, 'G')]);
        }
        text
    }
}
