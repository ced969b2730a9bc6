//! The flags that say how addresses become names and stacks.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use tison_format::Header;
use tison_replay::{Options, Search};

use super::{SelectionArgs, debuginfod};
use crate::arguments::usage;
use crate::itrace::TraceArgs;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Names and stacks")]
pub struct NameArgs {
    /// Look for binaries and debug files below this folder only
    #[arg(long, value_name = "DIR")]
    pub symfs: Option<PathBuf>,

    /// Take the kernel's names from this image
    #[arg(short = 'k', long, value_name = "FILE")]
    pub vmlinux: Option<PathBuf>,

    /// Take the kernel's names from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    pub kallsyms: Option<PathBuf>,

    /// Do not ask the servers in DEBUGINFOD_URLS for debug files
    #[arg(long)]
    pub no_debuginfod: bool,

    /// Keep at most this many frames of each stack [default: all]
    #[arg(long, value_name = "N")]
    pub max_stack: Option<usize>,

    /// Leave out the frames of inlined functions
    #[arg(long)]
    pub no_inline: bool,

    /// Names are always demangled
    #[arg(long, hide = true)]
    pub demangle: bool,

    #[arg(long, hide = true, overrides_with = "demangle")]
    pub no_demangle: bool,

    #[command(flatten)]
    pub trace: TraceArgs,
}

impl NameArgs {
    /// Where to look for binaries and debug files.
    pub fn search(&self) -> anyhow::Result<Search> {
        if let Some(folder) = &self.symfs {
            ensure!(folder.is_dir(), "--symfs {}: there is no such folder", folder.display());
        }
        for file in self.vmlinux.iter().chain(&self.kallsyms) {
            File::open(file).with_context(|| format!("cannot open {}", file.display()))?;
        }
        let cache = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        let build_id_cache = cache.or_else(|| Some(std::env::home_dir()?.join(".debug")));
        let server = if self.no_debuginfod { None } else { debuginfod::client()? };
        Ok(Search { symfs: self.symfs.clone(), build_id_cache, server, ..Search::default() })
    }

    /// Options for reading with names, inline frames and stacks, but without lines.
    pub(super) fn options(
        &self,
        header: &Header,
        selection: &SelectionArgs,
    ) -> anyhow::Result<Options> {
        ensure!(
            !self.no_demangle,
            usage("tison does not have perf's --no-demangle: it always demangles")
        );
        Ok(Options {
            search: self.search()?,
            vmlinux: self.vmlinux.clone(),
            kallsyms: self.kallsyms.clone(),
            symbols: true,
            inlines: !self.no_inline,
            lines: false,
            stacks: true,
            max_stack: self.max_stack,
            events: selection.events(header)?,
            cpus: selection.cpus(header)?,
            times: selection.times(header)?,
            trace: self.trace.for_profile(),
            progress: None,
        })
    }
}

/// The first flag given that acts while samples are read, and so not on text or a merged file.
pub fn flag_for_recordings(names: &NameArgs, selection: &SelectionArgs) -> Option<&'static str> {
    let flags = [
        ("--cpu", selection.cpu.is_some()),
        ("--core-type", selection.core_type.is_some()),
        ("--time", selection.time.is_some()),
        ("--symfs", names.symfs.is_some()),
        ("--vmlinux", names.vmlinux.is_some()),
        ("--kallsyms", names.kallsyms.is_some()),
        ("--max-stack", names.max_stack.is_some()),
        ("--no-inline", names.no_inline),
        ("--itrace", names.trace.is_given()),
    ];
    flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}
