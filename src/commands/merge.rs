//! `tison merge`: a job as one small file.

use std::fs::{self, DirBuilder, DirEntry, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tison_format::trailer::Placement;
use tison_load::job::merged;
use tison_load::{JobInput, Loaded, Needs, Selection};
use tison_profile::Profile;

use crate::input::{InputArgs, NameArgs, Terminal};
use crate::output::{
    cannot_write, check_writable, counted, is_same_file, megabytes, message, replace,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison merge job.data -o job.tison
  srun -n16 tison merge job.data -o job.tison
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

    /// Under srun or mpirun, do all the work in this task
    #[arg(long)]
    no_job: bool,

    #[command(flatten)]
    names: NameArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let output = &args.output;
    ensure!(
        !output.exists() || merged::is_merged_file(output),
        "cannot write {}: it exists, and is not a merged file; choose another name",
        output.display()
    );
    check_writable(output)?;
    let inputs = [args.paths, args.input.input].concat();
    ensure!(
        !inputs.iter().any(|input| is_same_file(input, output)),
        "cannot write {}: that would overwrite an input; choose another name",
        output.display()
    );
    let mut job = JobInput::open(&inputs, args.input.step.as_deref(), &Terminal)?;
    job.is_forced = args.input.force;
    let mut used_shares = None;
    let loaded = match tison_capture::placement().filter(|_| !args.no_job) {
        Some(Placement { rank, size: Some(size), run, .. }) => {
            let shares = used_shares.insert(output.with_added_extension(format!("shares-{run}")));
            let Some(loaded) = merge_share(&job, &args.names, shares, rank, size)? else {
                if rank == 0 {
                    message(format_args!(
                        "the last of {size} tasks to finish writes {}",
                        output.display()
                    ));
                }
                return Ok(());
            };
            loaded
        }
        // Without the number of tasks the work cannot be shared.
        Some(Placement { rank: 1.., .. }) => return Ok(()),
        _ => load(&job, &args.names)?,
    };
    let size = write(&loaded.profile, &job.inputs.run, output)?;
    if let Some(folder) = used_shares {
        // Renamed first, so that no late task can claim it while it is being emptied.
        let done = folder.with_added_extension("done");
        fs::rename(&folder, &done)
            .and_then(|()| fs::remove_dir_all(&done))
            .with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    let (ranks, samples) = (loaded.profile.job.ranks.len(), loaded.profile.quality.samples);
    message(format_args!(
        "merged {} with {} into {} ({})",
        counted(ranks, "rank"),
        counted(samples, "sample"),
        output.display(),
        megabytes(size)
    ));
    loaded.finish()
}

fn load(job: &JobInput, names: &NameArgs) -> anyhow::Result<Loaded> {
    let needs = Needs {
        stacks: true,
        lines: true,
        totals: true,
        core_types_apart: true,
        ..Needs::default()
    };
    job.load(&names.options(), &Selection::default(), needs)
}

/// Merges this task's share of the files into `folder`. No task waits: the last to finish finds
/// every share there, and returns their sum.
fn merge_share(
    job: &JobInput,
    names: &NameArgs,
    folder: &Path,
    task: u32,
    tasks: u32,
) -> anyhow::Result<Option<Loaded>> {
    let path = |task: u32| folder.join(task.to_string());
    let cannot_use = || format!("cannot use the folder {}", folder.display());
    let share = load(&job.with(job.inputs.share(task as usize, tasks as usize)), names)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(cannot_use)?;
    // Under one key, the shares keep the ranks that they have now.
    write(&share.profile, "shares", &path(task))?;
    drop(share);

    let is_share = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let claim = || {
        let is_last = fs::read_dir(folder)?.flatten().filter(is_share).count() == tasks as usize;
        is_last.then(|| File::create_new(folder.join(".claimed"))).transpose()
    };
    match claim() {
        Ok(Some(_)) => {}
        Ok(None) => return Ok(None),
        // Another task is joining the shares, or has done so.
        Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {
            return Ok(None);
        }
        Err(error) => return Err(error).with_context(cannot_use),
    }
    let shares = JobInput::open(&(0..tasks).map(path).collect::<Vec<_>>(), None, &Terminal)?;
    load(&job.with(shares.inputs), &NameArgs::default()).map(Some)
}

/// The file appears whole or not at all, and is private like a recording. Returns its size.
fn write(profile: &Profile, run: &str, path: &Path) -> anyhow::Result<u64> {
    let written = replace(path, 0o600, |mut file| merged::write(profile, run, &mut file));
    let written = written.and_then(|()| path.metadata());
    Ok(written.map_err(|error| cannot_write(path, error))?.len())
}
