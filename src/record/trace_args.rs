//! The flags for Intel PT.

use tison_capture::Snapshots;

use super::sample_args::parse_bytes;

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Eq)]
#[command(next_help_heading = "With -e intel_pt//u")]
pub struct TraceArgs {
    /// Keep only the newest trace, and write it on SIGUSR2; -Se also at the end, -S64K that much
    #[arg(short = 'S', long, value_name = "[e][SIZE]", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "", value_parser = parse_snapshots)]
    pub snapshot: Option<Snapshots>,

    /// Give each thread a buffer, and not each CPU; threads that start later are left out
    #[arg(long)]
    pub per_thread: bool,
}

fn parse_snapshots(text: &str) -> Result<Snapshots, &'static str> {
    let size = text.strip_prefix('e').unwrap_or(text);
    let at_exit = size.len() < text.len();
    let hint = "write -S, -Se, or a size in bytes up to 1G, as in -S64K or -Se0x10000";
    let size = (!size.is_empty()).then(|| parse_bytes(size, 1).ok_or(hint)).transpose()?;
    Ok(Snapshots { size, at_exit })
}
