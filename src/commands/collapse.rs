//! `tison collapse`: folded stacks, as stackcollapse-perf.pl writes them.

use tison_folded::{Options, ThreadLabel};

use crate::input::StackArgs;
use crate::output::{Output, tell_limits};

#[derive(clap::Args)]
// Here --pid and --tid have the meaning that the script gives them.
#[command(mut_arg("pid", |arg| arg.long("only-pid")), mut_arg("tid", |arg| arg.long("only-tid")))]
#[command(after_help = "Examples:
  tison collapse -i perf.data > cpu.folded
  perf script | tison collapse --all")]
pub struct Args {
    /// Name each thread COMM-PID
    #[arg(long = "pid")]
    with_pid: bool,

    /// Name each thread COMM-PID/TID
    #[arg(long = "tid")]
    with_tid: bool,

    /// End the names of kernel frames with _[k]
    #[arg(long)]
    kernel: bool,

    /// End the names of JIT frames with _[j]
    #[arg(long)]
    jit: bool,

    /// Both --kernel and --jit
    #[arg(long)]
    all: bool,

    /// Show the addresses of frames that have no name
    #[arg(long)]
    addrs: bool,

    #[command(flatten)]
    source: StackArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let options = Options {
        thread_label: match (args.with_tid, args.with_pid) {
            (true, _) => ThreadLabel::Tid,
            (_, true) => ThreadLabel::Pid,
            _ => ThreadLabel::Name,
        },
        mark_kernel: args.kernel || args.all,
        mark_jit: args.jit || args.all,
        addresses: args.addrs,
        ..Options::default()
    };
    let stacks = args.source.read(options, false)?;
    let mut output = Output::plain();
    stacks.folded.write(&mut output)?;
    output.finish()?;
    if let Some(recording) = &stacks.recording {
        tell_limits(&recording.profile.quality);
    }
    stacks.finish()
}
