//! The JSON of Chrome's trace events, which Perfetto reads: a slice for each call.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use serde_json::json;
use tison_profile::{Code, FunctionId, LocationId, ModuleId};

use crate::EXPORTER;
use crate::samples::module_title;

/// A thread at a time.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub pid: i32,
    pub tid: i32,
    pub comm: &'a str,
    /// In nanoseconds.
    pub time: u64,
}

/// What a slice is named after: a function, or the module of code without a name.
type Subject = (ModuleId, Option<FunctionId>);

#[derive(Default)]
struct Track {
    /// The fields that tell its thread.
    ids: String,
    comm: String,
    time: u64,
    /// Outermost first.
    open: Vec<Subject>,
}

/// Writes slices as the stacks of threads change. It keeps only the current stacks.
pub struct Timeline<'a> {
    output: &'a mut dyn Write,
    tracks: BTreeMap<(i32, i32), Track>,
    /// The fields that name each subject.
    names: HashMap<Subject, String>,
    stack: Vec<Subject>,
}

impl Track {
    /// Writes an event at the track's time. Each of `fields` has a comma before it.
    fn event(&self, phase: char, fields: &str, output: &mut dyn Write) -> io::Result<()> {
        let ids = &self.ids;
        let whole = self.time / 1000;
        let part = self.time % 1000;
        write!(output, ",\n{{\"ph\":\"{phase}\",{ids},\"ts\":{whole}.{part:03}{fields}}}")
    }

    fn close_to(&mut self, depth: usize, output: &mut dyn Write) -> io::Result<()> {
        (depth..self.open.len()).try_for_each(|_| self.event('E', "", output))?;
        self.open.truncate(depth);
        Ok(())
    }
}

impl<'a> Timeline<'a> {
    /// Starts the file.
    pub fn new(output: &'a mut dyn Write) -> io::Result<Self> {
        let exporter = json!({"ph": "M", "name": "exporter", "args": {"name": EXPORTER}});
        write!(output, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{exporter}")?;
        Ok(Self { output, tracks: BTreeMap::new(), names: HashMap::default(), stack: Vec::new() })
    }

    /// Moves a thread on to a time, with its stack as it is.
    pub(crate) fn pass(&mut self, moment: Moment) -> io::Result<()> {
        track(&mut self.tracks, moment, self.output).map(drop)
    }

    /// Says that a thread has this stack, leaf first, from now on.
    pub(crate) fn stack(
        &mut self,
        moment: Moment,
        stack: impl DoubleEndedIterator<Item = LocationId>,
        code: &Code,
    ) -> io::Result<()> {
        let track = track(&mut self.tracks, moment, self.output)?;
        self.stack.clear();
        let locations = stack.rev().map(|id| &code.locations[id]);
        self.stack.extend(locations.map(|location| (location.module, location.symbol())));
        let kept = track.open.iter().zip(&self.stack).take_while(|(old, new)| old == new).count();
        track.close_to(kept, self.output)?;
        for &subject in &self.stack[kept..] {
            let fields = self.names.entry(subject).or_insert_with(|| {
                let module = &code.modules[subject.0];
                let name = subject.1.map(|function| code.functions[function].name.as_str().into());
                let name = name.unwrap_or_else(|| module_title(module));
                format!(",\"name\":{},\"cat\":{}", json!(name), json!(module.name))
            });
            track.event('B', fields, self.output)?;
            track.open.push(subject);
        }
        Ok(())
    }

    pub(crate) fn mark(&mut self, moment: Moment, name: &str) -> io::Result<()> {
        let fields = format!(",\"s\":\"t\",\"name\":{}", json!(name));
        track(&mut self.tracks, moment, self.output)?.event('i', &fields, self.output)
    }

    /// Ends a thread's slices where it was last seen, and marks that its flow is lost.
    pub(crate) fn gap(&mut self, moment: Moment, cause: &str) -> io::Result<()> {
        if let Some(track) = self.tracks.get_mut(&(moment.pid, moment.tid)) {
            track.close_to(0, self.output)?;
        }
        self.mark(moment, &format!("gap: {cause}"))
    }

    /// Ends the slices that are open, and the file. Each of `notes`, on what the trace cannot show,
    /// becomes a global instant at the end.
    pub fn finish(mut self, notes: &[String]) -> io::Result<()> {
        self.tracks.values_mut().try_for_each(|track| track.close_to(0, self.output))?;
        if let Some(last) = self.tracks.values().max_by_key(|track| track.time) {
            for note in notes {
                last.event('i', &format!(",\"s\":\"g\",\"name\":{}", json!(note)), self.output)?;
            }
        }
        self.output.write_all(b"\n]}\n")
    }
}

/// The thread's track, moved on to the moment and named.
fn track<'a>(
    tracks: &'a mut BTreeMap<(i32, i32), Track>,
    Moment { pid, tid, comm, time }: Moment,
    output: &mut dyn Write,
) -> io::Result<&'a mut Track> {
    let new = || Track { ids: format!("\"pid\":{pid},\"tid\":{tid}"), ..Track::default() };
    let track = tracks.entry((pid, tid)).or_insert_with(new);
    // The clocks of a trace can step back a little, and slices must nest.
    track.time = track.time.max(time);
    if track.comm != comm {
        comm.clone_into(&mut track.comm);
        for what in ["thread"].into_iter().chain((pid == tid).then_some("process")) {
            let fields = format!(",\"name\":\"{what}_name\",\"args\":{}", json!({"name": comm}));
            track.event('M', &fields, output)?;
        }
    }
    Ok(track)
}
