//! Folds a profile.

use hashbrown::{HashMap, HashSet};
use tison_profile::{Code, EventId, LocationId, ModuleKind, Profile, Table, Thread};

use crate::builder::Builder;
use crate::decode::text_of;
use crate::names::{Symbol, UNKNOWN, is_java};
use crate::{Cost, Error, Folded, Kind, Measure, Options, ThreadLabel};

/// Folds one event of a profile, with the frames that its `script` text would give.
pub fn from_profile(profile: &Profile, options: &Options) -> Result<Folded, Error> {
    let mut builder = Builder::new(options);
    let code = &profile.code;
    let mut roots = HashMap::new();
    // The frames of each location, for each way of naming.
    let mut namings = HashMap::new();
    let mut stack = Vec::new();
    let has_own_frames = options.parts_waiting_threads && profile.has_wall_clock();
    let label = |thread: &Thread| {
        if has_own_frames && thread.tid > 0 { ThreadLabel::Tid } else { options.thread_label }
    };
    let has_namesake = later_namesakes(profile);
    for (position, row) in (0..).zip(&profile.rows) {
        if has_namesake[row.event] || !options.filter.accepts(profile, row) {
            continue;
        }
        let thread = &profile.threads[row.thread];
        let java = is_java(thread.comm.as_bytes());
        stack.clear();
        let &mut (process, name) = roots.entry(row.thread).or_insert_with(|| {
            let line = thread.command_line.as_deref();
            let process = options.command_lines.then(|| builder.process_frame(line));
            (
                process,
                builder.thread_frame(
                    label(thread),
                    &thread.comm,
                    Some(thread.pid),
                    Some(thread.tid),
                ),
            )
        });
        stack.extend(process);
        stack.push(name);
        let event = &profile.events[row.event];
        // `script` shows inlined functions only in stacks.
        let depth = if event.has_stacks { usize::MAX } else { 1 };
        let named: &mut Vec<Option<Vec<u32>>> =
            namings.entry((java, depth)).or_insert_with(|| vec![None; code.locations.len()]);
        for &location in profile.stacks.get(row.stack).iter().rev() {
            let frames = named[usize::from(location)]
                .get_or_insert_with(|| frames_at(&mut builder, code, location, java, depth));
            // Most have one frame, for which a call to memcpy is slow.
            frames.iter().for_each(|&frame| stack.push(frame));
        }
        let event = builder.event(event.name.as_bytes(), position, Measure::Periods(event.unit));
        let samples = row.weight.samples;
        let weight = row.weight.period.into();
        builder.add(event, &stack, Cost { samples, weight, ..Cost::default() });
    }
    builder.finish()
}

/// Whether an earlier event that has samples has the same name. Their sum would count time twice.
fn later_namesakes(profile: &Profile) -> Table<EventId, bool> {
    let mut names = HashSet::new();
    let events = profile.events.iter();
    events.map(|(id, it)| profile.rows_of(id).next().is_some() && !names.insert(&it.name)).collect()
}

/// Up to `depth` frames of a location, outermost first.
fn frames_at(
    builder: &mut Builder,
    code: &Code,
    id: LocationId,
    java: bool,
    depth: usize,
) -> Vec<u32> {
    let location = &code.locations[id];
    let module = &code.modules[location.module];
    let address = &format!("{:x}", location.offset);
    let mut names =
        location.frames.iter().rev().map(|it| text_of(code.functions[it.function].name.as_bytes()));
    let kind = Some(match module.kind {
        ModuleKind::Application => Kind::Application,
        ModuleKind::Library => Kind::Library,
        ModuleKind::Kernel => Kind::Kernel,
        ModuleKind::Jit => Kind::Jit,
        ModuleKind::Interpreted => Kind::Python,
        ModuleKind::Unknown | ModuleKind::Marker | ModuleKind::State => Kind::Unknown,
    });
    let name = &names.next().unwrap_or(UNKNOWN.into());
    if module.kind == ModuleKind::Interpreted {
        let file = code.is_interpreted(id).then_some(module.name.as_str());
        return vec![builder.python_frame(name, file)];
    }
    let module = &text_of(module.path.as_bytes());
    let mut frames = Vec::new();
    builder.push_symbol(&Symbol { address, name, module, kind }, java, &mut frames);
    for name in names.take(depth - 1) {
        let inlined = Symbol { address, name: &name, module: "inlined", kind: None };
        builder.push_symbol(&inlined, java, &mut frames);
    }
    frames
}
