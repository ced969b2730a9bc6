//! A recording, a job or a text, read as one run.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tison_compare::{Options, Run};
use tison_folded::Measure;
use tison_profile::{Apart, Aspect, Profile, SortKey};
use tison_replay::Slicing;

use super::facts;
use crate::balance::chosen_event;
use crate::folding::Source;
use crate::input::{NameArgs, flag_for_recordings};
use crate::job_input::{Input, Many, Needs};
use crate::selection::SelectionArgs;

/// One run of a program, as a [`Run`] for each event.
pub struct Events {
    pub runs: Vec<Run>,
    pub is_text: bool,
    name: String,
}

impl Events {
    pub fn name(&self) -> &str {
        &self.name
    }
}

pub struct Reader<'a> {
    pub options: &'a Options,
    pub names: &'a NameArgs,
    pub selection: &'a SelectionArgs,
    pub event: Option<&'a str>,
    pub is_forced: bool,
    /// Whether the keys were asked for, and are not the default.
    pub has_own_keys: bool,
}

impl Reader<'_> {
    /// With a `label`, that stands for the path in what is shown.
    pub fn read(&self, path: &Path, label: Option<&str>) -> Result<Events> {
        ensure!(
            path == "-" || path.symlink_metadata().is_ok(),
            "{}: no such file; give two recordings, as in `tison diff before.data after.data`. \
             The defaults are perf.data.old and perf.data, which recording twice leaves",
            path.display()
        );
        let by_rank = self.has(SortKey::Rank) || self.has(SortKey::Host);
        let source = match by_rank || self.selection.chooses_ranks() {
            true => Source::Recording(Input::Many(Many::open(&[path.into()], None)?)),
            false => Source::open(path)?,
        };
        match source {
            Source::Recording(input) => self.recording(input.forced(self.is_forced), label),
            Source::Text(name, text) => self.text(name, text),
        }
    }

    fn has(&self, key: SortKey) -> bool {
        self.options.keys.contains(&key)
    }

    fn needs(&self) -> Needs {
        let apart = self.options.keys.iter().map(|key| match key {
            SortKey::Thread | SortKey::Process => Apart::Threads,
            SortKey::Rank | SortKey::Host => Apart::Ranks,
            _ => Apart::Names,
        });
        Needs {
            stacks: true,
            lines: self.has(SortKey::Code(Aspect::File)) || self.has(SortKey::Code(Aspect::Line)),
            slicing: Slicing { cpus: self.has(SortKey::Cpu), ..Slicing::default() },
            apart: apart.max().unwrap_or_default(),
            ..Needs::default()
        }
    }

    fn recording(&self, input: Input, label: Option<&str>) -> Result<Events> {
        let header = input.header();
        let mut loaded = input.load(self.names, self.selection, self.needs())?;
        let name = label.unwrap_or(&loaded.origin.name).to_owned();
        // Finishing never frees a profile, and there can be many.
        let job = Profile { job: loaded.profile.job.clone(), ..Profile::default() };
        let profile = std::mem::replace(&mut loaded.profile, job);
        // What is missing from a damaged file would pass for a gain.
        loaded.finish()?;
        ensure!(
            label.is_some() || !profile.rows.is_empty(),
            "{name} has no samples to compare; record for longer, or widen --time and --cpu"
        );
        let wanted = self.event.map(|event| chosen_event(&profile, Some(event))).transpose();
        let wanted = wanted.context(name.clone())?.flatten();
        let mut runs = Vec::new();
        for (id, event) in profile.events.iter() {
            if !event.is_dummy && wanted.is_none_or(|wanted| wanted == id) {
                let mut run = Run::of_profile(name.clone(), &profile, id, self.options);
                header.iter().for_each(|header| facts::add(&mut run.facts, header, &event.name));
                runs.push(run);
            }
        }
        Ok(Events { runs, is_text: false, name })
    }

    fn text(&self, name: String, text: impl Read + Send) -> Result<Events> {
        let Options { keys, filter, .. } = self.options;
        let flags = [
            ("--sort", self.has_own_keys && keys[..] != [SortKey::Code(Aspect::Symbol)]),
            ("--comms", !filter.comms.is_empty()),
            ("--dsos", !filter.modules.is_empty()),
            ("--pid", !filter.pids.is_empty()),
            ("--tid", !filter.tids.is_empty()),
        ];
        let flag = flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag));
        if let Some(flag) = flag.or(flag_for_recordings(self.names, self.selection)) {
            bail!("{name} is text, and {flag} needs a recording");
        }
        let folding =
            tison_folded::Options { event: self.event.map(String::from), ..Default::default() };
        let folded = tison_folded::from_text(text, &folding).context(name.clone())?;
        ensure!(
            folded.measure != Measure::Comparison,
            "every line of {name} ends in two numbers, so it is a comparison already; \
             `tison flamegraph` draws it"
        );
        if let Some(lines) = &folded.unreadable {
            bail!(
                "{name}: line {} is not a stack and a count, and what is left out would pass for a \
                 change: {}",
                lines.line,
                lines.excerpt
            );
        }
        let run = Run::of_folded(name.clone(), &folded, self.options);
        ensure!(!run.is_empty(), "{name} has no stack with a count above 0");
        Ok(Events { runs: vec![run], is_text: true, name })
    }
}
