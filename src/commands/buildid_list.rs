//! `tison buildid-list`: the build-ids in a recording, of an ELF file, or of the running kernel.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use tison_binary::Binary;
use tison_load::{Recording, Selection};
use tison_profile::printable;
use tison_replay::{Options, Slicing};

use crate::input::{InputArgs, show_each};
use crate::output::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison buildid-list
  tison buildid-list -i /usr/bin/python3")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// List only the files that samples or their stacks were in
    #[arg(short = 'H', long)]
    with_hits: bool,

    /// Print the build-id of the running kernel
    #[arg(short, long)]
    kernel: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let id = if args.kernel {
        tison_symbolize::kernel_build_id()
            .context("/sys/kernel/notes cannot be read, or has no build-id")?
    } else if let Some((path, binary)) = args.input.input.first().and_then(|path| open_elf(path)) {
        let id = binary.build_id().map(<[u8]>::to_vec);
        id.with_context(|| format!("{} has no build-id; link it with --build-id", path.display()))?
    } else {
        let input = args.input.open(false)?;
        return show_each(input, &Selection::default(), |recording| {
            list(recording, args.with_hits)
        });
    };
    print(hex::encode(id) + "\n")?;
    Ok(ExitCode::SUCCESS)
}

/// `None` for anything else. A named pipe is not opened, since that could happen only once.
fn open_elf(path: &Path) -> Option<(&Path, Binary)> {
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    Some((path, Binary::from_file(&file, path).ok()?))
}

/// Without a table the ids are in the records, which name every file that was mapped. As in perf,
/// only those with hits are listed then.
fn list(recording: Recording, with_hits: bool) -> anyhow::Result<()> {
    let table = recording.origin.header.features.build_ids();
    if !with_hits && !table.is_empty() {
        print_files(table.iter().map(|entry| (String::from_utf8_lossy(entry.path), entry.id)))?;
        return recording.finish_unread();
    }
    let loaded = recording.load(Options { stacks: true, ..Options::default() }, Slicing::default());
    let identified =
        loaded.profile.code.modules.values().iter().filter(|module| !module.build_id.is_empty());
    print_files(identified.map(|module| (Cow::from(&module.path), &module.build_id[..])))?;
    loaded.finish()
}

/// Prints paths and their ids, in order of path.
fn print_files<'a>(files: impl Iterator<Item = (Cow<'a, str>, &'a [u8])>) -> anyhow::Result<()> {
    let line = |(path, id): (Cow<str>, _)| format!("{:40} {}\n", hex::encode(id), printable(&path));
    Ok(print(BTreeSet::from_iter(files).into_iter().map(line).collect::<String>())?)
}
