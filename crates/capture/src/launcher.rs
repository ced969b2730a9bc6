//! This process's place in a cluster job, from what its launcher put in the environment.
//!
//! Launchers nest: mpirun starts its daemons with srun, so its ranks inherit Slurm variables that
//! describe the daemon. The innermost launcher is therefore looked for first.

use std::io::{self, IsTerminal};
use std::time::SystemTime;
use std::{env, fs, iter, process};

use tison_format::trailer::Placement;
use tison_proc::parent_of;

/// Slurm numbers its batch, extern and interactive steps from here up.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// This process's place among several tasks that were launched together.
///
/// `None` outside a job, for a single task, in an sbatch script and in an interactive shell.
pub fn placement() -> Option<Placement> {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Some(Placement {
        host: host_name(),
        start: since_1970.as_nanos() as u64,
        ..Surroundings::OURS.launch()?.placement
    })
}

/// How many ranks of this launch share the node: 1 if the launcher does not tell. `None` outside a job.
pub(crate) fn ranks_on_node() -> Option<u32> {
    Some(Surroundings::OURS.launch()?.ranks_on_node.unwrap_or(1).max(1))
}

/// False only for a rank whose launcher tells that another comes before it on this node.
pub(crate) fn is_first_on_node() -> bool {
    Surroundings::OURS.launch().and_then(|launch| launch.local_rank).is_none_or(|rank| rank == 0)
}

/// The name of this machine.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

struct Launch {
    placement: Placement,
    ranks_on_node: Option<u32>,
    local_rank: Option<u32>,
}

/// What a task can see of its launcher.
struct Surroundings<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    hydra_control_port: &'a dyn Fn() -> Option<String>,
    on_terminal: &'a dyn Fn() -> bool,
}

impl Surroundings<'_> {
    const OURS: Surroundings<'static> = Surroundings {
        variable: &|name| env::var(name).ok(),
        hydra_control_port: &hydra_control_port,
        on_terminal: &|| io::stdin().is_terminal() || io::stderr().is_terminal(),
    };

    fn text(&self, name: &str) -> Option<String> {
        (self.variable)(name).filter(|value| !value.is_empty())
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    fn launch(&self) -> Option<Launch> {
        let launch = (self.open_mpi().or_else(|| self.hydra()))
            .or_else(|| self.other_pmi())
            .or_else(|| self.srun())?;
        let Placement { rank, size, .. } = launch.placement;
        size.is_none_or(|size| size > 1 && rank < size).then_some(launch)
    }

    fn open_mpi(&self) -> Option<Launch> {
        let rank = self.number("OMPI_COMM_WORLD_RANK")?;
        // The namespace recurs with mpirun's process id, but the transport key is random.
        let marks = ["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"];
        let key = digest(marks.map(|name| self.text(name)));
        Some(Launch {
            placement: self.under_mpirun(rank, self.number("OMPI_COMM_WORLD_SIZE"), key),
            ranks_on_node: self.number("OMPI_COMM_WORLD_LOCAL_SIZE"),
            local_rank: self.number("OMPI_COMM_WORLD_LOCAL_RANK"),
        })
    }

    /// The mpirun of MPICH and its descendants.
    fn hydra(&self) -> Option<Launch> {
        let ranks_on_node = Some(self.number("MPI_LOCALNRANKS")?);
        let rank = self.number("PMI_RANK").or_else(|| self.number("PMI_ID"))?;
        let mark = self.text("I_MPI_HYDRA_UUID").or_else(self.hydra_control_port);
        // Hydra gives every rank the environment of mpirun, and so the same job.
        let key = digest([mark, self.text("SLURM_JOB_ID")]);
        let placement = self.under_mpirun(rank, self.number("PMI_SIZE"), key);
        Some(Launch { placement, ranks_on_node, local_rank: self.number("MPI_LOCALRANKID") })
    }

    /// Any launcher but srun that speaks PMIx or PMI. What srun sets may be left from an outer step.
    fn other_pmi(&self) -> Option<Launch> {
        let namespace = self.text("PMIX_NAMESPACE").filter(|name| !name.starts_with("slurm.pmix."));
        let (rank, size, marks) = if namespace.is_some() {
            (self.number("PMIX_RANK")?, None, [namespace, None])
        } else if self.text("SLURM_STEP_ID").is_none() {
            let marks = ["PMI_JOBID", "PALS_APID"].map(|name| self.text(name));
            (self.number("PMI_RANK")?, Some(self.number("PMI_SIZE")?), marks)
        } else {
            return None;
        };
        let placement = self.under_mpirun(rank, size, digest(marks));
        Some(Launch {
            placement,
            ranks_on_node: self.number("PMI_LOCAL_SIZE"),
            local_rank: self.number("PMI_LOCAL_RANK"),
        })
    }

    /// Slurm's step is left out: the ranks on mpirun's own node may be in another one, or in none.
    fn under_mpirun(&self, rank: u32, size: Option<u32>, key: String) -> Placement {
        let run = format!("mpirun-{key}");
        let job = self.number("SLURM_JOB_ID").map(|job| job.to_string()).unwrap_or_default();
        let step = if job.is_empty() { String::new() } else { run.clone() };
        Placement { rank, size, job, step, run, ..Placement::default() }
    }

    fn srun(&self) -> Option<Launch> {
        let job = self.number("SLURM_JOB_ID")?;
        let step = self.number("SLURM_STEP_ID").filter(|&step| step < FIRST_SPECIAL_STEP)?;
        // What is typed into `srun -n4 --pty bash` runs once.
        let is_the_task = self.number("SLURM_TASK_PID") == Some(process::id());
        if self.text("SLURM_PTY_PORT").is_some() && (self.on_terminal)() && !is_the_task {
            return None;
        }
        // Ids recur when a job is requeued, and on other clusters. The port that srun listens on
        // tells those apart, except that each part of a heterogeneous step has its own.
        let port =
            self.text("SLURM_SRUN_COMM_PORT").filter(|_| self.text("SLURM_HET_SIZE").is_none());
        let key = digest([port, self.text("SLURM_CLUSTER_NAME"), self.text("SLURM_RESTART_COUNT")]);
        let placement = Placement {
            rank: self.number("SLURM_PROCID")?,
            size: Some(self.number("SLURM_STEP_NUM_TASKS")?),
            job: job.to_string(),
            step: step.to_string(),
            run: format!("{job}.{step}-{key}"),
            ..Placement::default()
        };
        let ranks_on_node = self.text("SLURM_GTIDS").map(|ranks| ranks.split(',').count() as u32);
        Some(Launch { placement, ranks_on_node, local_rank: self.number("SLURM_LOCALID") })
    }
}

/// FNV-1a, which unlike the standard hasher is the same in every build on every node.
fn digest<const N: usize>(marks: [Option<String>; N]) -> String {
    let text = marks.map(Option::unwrap_or_default).join("\n");
    let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", text.bytes().fold(0x811c_9dc5, mix))
}

/// Where mpirun listens. Hydra tells this only to its proxy, which is one of our ancestors.
fn hydra_control_port() -> Option<String> {
    iter::successors(parent_of(process::id() as i32), |&pid| parent_of(pid)).find_map(|pid| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        line.split('\0').skip_while(|&word| word != "--control-port").nth(1).map(String::from)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCH: &str = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_GTIDS=0";
    const STEP: &str = "SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=5 \
                        SLURM_GTIDS=3,4,5 SLURM_SRUN_COMM_PORT=40000";
    const OPEN_MPI: &str = "OMPI_COMM_WORLD_RANK=9 OMPI_COMM_WORLD_SIZE=16 PMIX_RANK=9 \
                            OMPI_COMM_WORLD_LOCAL_SIZE=4 PMIX_NAMESPACE=90898433 \
                            OMPI_MCA_orte_precondition_transports=43-19";
    const HYDRA: &str = "PMI_RANK=9 PMI_SIZE=16 MPI_LOCALNRANKS=4 proxy=login:36245";

    /// Later settings win. `proxy` and `terminal` stand for what is not in the environment.
    fn launch(settings: &[&str]) -> Option<Launch> {
        let variable = |name: &str| {
            let pairs = settings.iter().flat_map(|text| text.split_whitespace());
            let mut pairs = pairs.filter_map(|pair| pair.split_once('='));
            pairs.rfind(|pair| pair.0 == name).map(|pair| pair.1.to_string())
        };
        let surroundings = Surroundings {
            variable: &variable,
            hydra_control_port: &|| variable("proxy"),
            on_terminal: &|| variable("terminal").is_some(),
        };
        surroundings.launch()
    }

    fn place(settings: &[&str]) -> Option<(u32, Option<u32>, Option<u32>)> {
        launch(settings).map(|it| (it.placement.rank, it.placement.size, it.ranks_on_node))
    }

    fn run(settings: &[&str]) -> String {
        launch(settings).unwrap().placement.run
    }

    #[test]
    fn one_task_is_no_job() {
        for settings in [
            &[][..],
            &[BATCH],
            &[STEP, "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 SLURM_NTASKS=8"],
            &[STEP, "SLURM_STEP_ID=4294967290"],
            &[STEP, "SLURM_PROCID=0 SLURM_PTY_PORT=1 terminal=yes"],
            &[STEP, "SLURM_PROCID=five"],
            &[STEP, OPEN_MPI, "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1"],
            &[STEP, HYDRA, "PMI_RANK=0 PMI_SIZE=1"],
        ] {
            assert_eq!(place(settings), None, "{settings:?}");
        }
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        let outer_shell = "PMIX_NAMESPACE=slurm.pmix.7.0 PMIX_RANK=0 PMI_RANK=0 PMI_SIZE=1 \
                           SLURM_PTY_PORT=1";
        assert_eq!(place(&[outer_shell, STEP]), Some((5, Some(8), Some(3))));
        assert_eq!(launch(&[STEP]).unwrap().placement.step_name(), "7.2");
        for mpirun in [OPEN_MPI, HYDRA] {
            for outer in ["", BATCH, STEP] {
                assert_eq!(place(&[outer_shell, outer, mpirun]), Some((9, Some(16), Some(4))));
            }
        }
        assert_eq!(place(&[STEP, "PMIX_NAMESPACE=prte@1 PMIX_RANK=3"]), Some((3, None, None)));
        assert_eq!(place(&["PMI_RANK=3 PMI_SIZE=4"]), Some((3, Some(4), None)));
    }

    #[test]
    fn all_ranks_of_a_launch_agree_on_the_run() {
        assert_eq!(run(&[STEP]), run(&[STEP, "SLURM_PROCID=0 SLURM_GTIDS=0"]));
        assert_eq!(run(&[BATCH, OPEN_MPI]), run(&[STEP, OPEN_MPI, "OMPI_COMM_WORLD_RANK=1"]));
        assert_eq!(run(&[BATCH, OPEN_MPI]), run(&[OPEN_MPI]));
        assert_eq!(run(&[BATCH, HYDRA]), run(&[STEP, HYDRA, "PMI_RANK=1"]));
        let parts = "SLURM_HET_SIZE=2";
        assert_eq!(run(&[STEP, parts]), run(&[STEP, parts, "SLURM_SRUN_COMM_PORT=40001"]));
    }

    #[test]
    fn launches_differ_even_when_ids_recur() {
        for (first, change) in [
            (STEP, "SLURM_STEP_ID=3"),
            (STEP, "SLURM_SRUN_COMM_PORT=40001"),
            (STEP, "SLURM_RESTART_COUNT=1"),
            (STEP, "SLURM_CLUSTER_NAME=other"),
            (OPEN_MPI, "OMPI_MCA_orte_precondition_transports=44-19"),
            (OPEN_MPI, "PMIX_NAMESPACE=prterun-login-12@1"),
            (HYDRA, "proxy=login:36246"),
            (HYDRA, "I_MPI_HYDRA_UUID=1f"),
        ] {
            assert_ne!(run(&[first]), run(&[first, change]), "{change}");
        }
        assert!(!run(&["PMIX_NAMESPACE=../a/b PMIX_RANK=0"]).contains('/'));
    }
}
