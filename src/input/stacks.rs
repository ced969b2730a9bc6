//! The flags of the commands that read folded stacks as well as recordings.

use std::path::PathBuf;

use anyhow::Result;
use tison_folded::Options;
use tison_load::{AnyInput, Input, Stacks};

use super::{InputArgs, NameArgs, SelectionArgs, Terminal};

/// Which stacks to read.
#[derive(clap::Args)]
pub struct StackArgs {
    /// A recording, perf script text or folded stacks [default: standard input, or perf.data]
    #[arg(conflicts_with = "input")]
    file: Option<PathBuf>,

    #[command(flatten)]
    input: InputArgs,

    /// The event to show [default: that of the first sample]
    #[arg(long, value_name = "EVENT")]
    event_filter: Option<String>,

    /// Start each stack with its process's command line
    #[arg(long)]
    cmdline: bool,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    pub names: NameArgs,
}

impl StackArgs {
    /// The inputs that were named.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.file.iter().chain(&self.input.input).cloned().collect()
    }

    /// Makes `path` the input.
    pub fn set_path(&mut self, path: PathBuf) {
        self.file = Some(path);
    }

    /// Reads the input. The flags override `options`. With
    /// `compares_ranks`, each rank's totals are kept too.
    pub fn read(&self, options: Options, compares_ranks: bool) -> Result<Stacks> {
        let selection = self.selection.selection();
        let step = self.input.step.as_deref();
        let as_job = compares_ranks || selection.chooses_ranks() || step.is_some();
        let input = match &self.paths()[..] {
            [] if !as_job => AnyInput::by_default(&Terminal)?,
            [path] if !as_job => AnyInput::open(path, false, &Terminal)?,
            paths => AnyInput::Recording(Input::open(paths, step, true, &Terminal)?),
        };
        let options = Options {
            event: self.event_filter.clone(),
            filter: selection.filter()?,
            command_lines: self.cmdline,
            ..options
        };
        input.forced(self.input.force).fold(
            &options,
            &self.names.options(),
            &selection,
            compares_ranks,
        )
    }
}
