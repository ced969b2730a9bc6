//! What to count, and where.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use tison_events::EventList;

/// The settings of one `stat`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// With neither these nor metrics, the default events are counted.
    pub events: Vec<EventList>,
    /// Directories with more tables of events.
    pub events_dirs: Vec<PathBuf>,
    /// Lists of metrics.
    pub metrics: Vec<String>,
    /// How many sets of cache events to add, up to 3.
    pub detailed: u8,
    /// Counts nothing, and only measures the time.
    pub null: bool,
    /// Counts every event in user space alone.
    pub all_user: bool,
    /// Counts every event in the kernel alone.
    pub all_kernel: bool,
    /// Leaves the counts of multiplexed events as they are.
    pub no_scale: bool,
    /// Running processes to count, by pid or name.
    pub pids: Vec<String>,
    /// Running threads to count.
    pub tids: Vec<i32>,
    /// Counts everything on every CPU.
    pub all_cpus: bool,
    /// Counts everything on these CPUs, as in `0,2-3`.
    pub cpu: Option<String>,
    /// One cgroup for all events, or one for each.
    pub cgroups: Vec<String>,
    /// Cgroups in each of which every event is counted.
    pub for_each_cgroup: Vec<String>,
    /// Leaves out the threads and processes that the target starts.
    pub no_inherit: bool,
    /// How much later than the command counting starts.
    pub delay: Duration,
    /// How often counts are read while the target runs.
    pub interval: Option<Duration>,
    /// After how many intervals counting stops.
    pub interval_count: Option<u32>,
    /// When counting stops, and the command gets SIGTERM.
    pub timeout: Option<Duration>,
    /// What gets a line of its own.
    pub aggregation: Aggregation,
    /// The target, if there is no other. The caller starts it.
    pub command: Vec<OsString>,
}

/// The unit by which counts are summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Aggregation {
    /// The whole target.
    #[default]
    Whole,
    /// Each CPU.
    Cpu,
    /// Each core.
    Core,
    /// Each die.
    Die,
    /// Each socket.
    Socket,
    /// Each NUMA node.
    Node,
    /// Each thread.
    Thread,
}
