//! `tison merge`: a job as one small file.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use tison_job::merged;
use tison_profile::Profile;

use crate::input::{InputArgs, NameArgs};
use crate::job_input::{Many, Needs};
use crate::output::message;
use crate::selection::SelectionArgs;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison merge job.data -o job.tison
  tison report --ranks -i job.tison")]
pub struct Args {
    /// Job folders, recordings and merged files
    #[arg(value_name = "INPUT", required_unless_present = "input")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    input: InputArgs,

    /// The merged file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    names: NameArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let output = &args.output;
    ensure!(
        !output.exists() || merged::is_merged_file(output),
        "{} exists and is not a merged file; choose another name with -o",
        output.display()
    );
    let job = Many::open(&[args.paths, args.input.input].concat(), args.input.step.as_deref())?;
    let needs = Needs { stacks: true, lines: true, totals: true, ..Needs::default() };
    let loaded = job.load(&args.names, &SelectionArgs::default(), needs)?;
    let size = write(&loaded.profile, &job.inputs.run, output)
        .with_context(|| format!("cannot write {}", output.display()))?;
    let (ranks, samples) = (loaded.profile.job.ranks.len(), loaded.profile.quality.samples);
    message(format_args!(
        "merged {ranks} ranks with {samples} samples into {} ({:.3} MB)",
        output.display(),
        size as f64 / f64::from(1 << 20)
    ));
    loaded.finish()
}

/// The file appears whole or not at all, and is private like a recording. Returns its size.
fn write(profile: &Profile, run: &str, path: &Path) -> std::io::Result<u64> {
    let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("")))?;
    let mut writer = BufWriter::new(file.as_file());
    merged::write(profile, run, &mut writer)?;
    writer.flush()?;
    drop(writer);
    Ok(file.persist(path)?.metadata()?.len())
}
