//! What this process is allowed, and the narrowest way to allow it more.

use std::path::Path;
use std::{env, fs, io};

use tison_proc::{field, parent_of, status_of};

use crate::counter::is_every_event_refused;
use crate::system::{may_read, paranoid_level, read_value};

const CAP_SYS_ADMIN: u8 = 21;
const CAP_SYS_PTRACE: u8 = 19;
const CAP_PERFMON: u8 = 38;
/// Those that bear on profiling.
const CAPABILITIES: [(u8, &str); 5] = [
    (CAP_PERFMON, "CAP_PERFMON"),
    (CAP_SYS_ADMIN, "CAP_SYS_ADMIN"),
    (CAP_SYS_PTRACE, "CAP_SYS_PTRACE"),
    (34, "CAP_SYSLOG"),
    (14, "CAP_IPC_LOCK"),
];

/// The settings that explain a refusal. Only a probe tells whether there is one.
#[derive(Clone, Debug, Default)]
pub struct Permissions {
    /// `kernel.perf_event_paranoid`.
    pub paranoid_level: Option<i32>,
    /// Whether a seccomp filter is in force. It may still let perf events through.
    pub has_seccomp_filter: bool,
    /// Whether this is a user namespace, whose capabilities do not count for perf events.
    pub is_in_user_namespace: bool,
    /// The kind of container, if there are signs of one.
    pub container: Option<Container>,
    effective: u64,
    bounding: u64,
    /// Before Linux 5.8 there is no `CAP_PERFMON`.
    is_before_perfmon: bool,
    /// Debian and Ubuntu add levels above 2, which refuse every event to all without
    /// `CAP_SYS_ADMIN`. Other kernels treat them as 2.
    is_level_total: bool,
}

/// What runs a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are the products' names")]
#[non_exhaustive]
pub enum Container {
    Kubernetes,
    Podman,
    Docker,
    Apptainer,
}

/// Why something is not allowed, and how to have it allowed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    /// A clause in lower case.
    pub cause: String,
    /// An imperative in lower case.
    pub remedy: String,
}

impl Permissions {
    /// This process's.
    pub fn read() -> Self {
        let status = status_of("self").unwrap_or_default();
        let mask = |key| field(&status, key).and_then(|mask| u64::from_str_radix(mask, 16).ok());
        let users = fs::read_to_string("/proc/self/uid_map").ok();
        let signs = [
            (env::var_os("KUBERNETES_SERVICE_HOST").is_some(), Container::Kubernetes),
            (Path::new("/.singularity.d").exists(), Container::Apptainer),
            (Path::new("/run/.containerenv").exists(), Container::Podman),
            (Path::new("/.dockerenv").exists(), Container::Docker),
        ];
        let last_capability = read_value::<u8>("/proc/sys/kernel/cap_last_cap");
        Self {
            paranoid_level: paranoid_level(),
            has_seccomp_filter: field(&status, "Seccomp").is_some_and(|mode| mode != "0"),
            is_in_user_namespace: users
                .is_some_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"])),
            container: signs.into_iter().find_map(|(is_seen, kind)| is_seen.then_some(kind)),
            effective: mask("CapEff").unwrap_or(0),
            bounding: mask("CapBnd").unwrap_or(0),
            is_level_total: paranoid_level() > Some(2) && is_every_event_refused(),
            is_before_perfmon: last_capability.is_some_and(|last| last < CAP_PERFMON),
        }
    }

    /// The names of the capabilities that it has, of those that bear on profiling.
    pub fn capabilities(&self) -> Vec<&'static str> {
        CAPABILITIES.into_iter().filter(|&(bit, _)| self.has(bit)).map(|(_, name)| name).collect()
    }

    fn has(&self, capability: u8) -> bool {
        self.effective >> capability & 1 != 0
    }

    fn needs_sys_admin(&self) -> bool {
        self.is_before_perfmon || self.is_level_total
    }

    /// The capability that lifts the paranoid level on this kernel.
    pub fn capability(&self) -> &'static str {
        if self.needs_sys_admin() { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" }
    }

    /// Whether root can give one run that capability from here, with no change to a container.
    pub fn can_be_granted(&self) -> bool {
        let bit = if self.needs_sys_admin() { CAP_SYS_ADMIN } else { CAP_PERFMON };
        !self.is_in_user_namespace && self.bounding >> bit & 1 != 0
    }

    /// The paranoid level, if it forbids this process what takes a level of `needed` or less.
    pub(crate) fn level_above(&self, needed: i32) -> Option<i32> {
        let is_capable =
            self.has(CAP_SYS_ADMIN) || (self.has(CAP_PERFMON) && !self.needs_sys_admin());
        let is_exempt = is_capable && !self.is_in_user_namespace;
        self.paranoid_level.filter(|&level| level > needed && !is_exempt)
    }

    /// How to get past the paranoid level without changing it for everyone.
    pub(crate) fn grant(&self) -> String {
        let capability = self.capability();
        let short = capability.trim_start_matches("CAP_");
        match self.container.filter(|_| !self.can_be_granted()) {
            _ if self.is_in_user_namespace => format!(
                "run tison with {capability} outside this user namespace, whose capabilities do not count"
            ),
            Some(Container::Kubernetes) => {
                format!(
                    "add {short} to securityContext.capabilities of this container, and run tison as its root"
                )
            }
            Some(Container::Docker | Container::Podman) => {
                format!("start the container with --cap-add {short}, and run tison as its root")
            }
            _ => format!("give this one run {capability}"),
        }
    }

    /// How to watch a process that the kernel has refused.
    pub(crate) fn way_to_watch_others(&self) -> &'static str {
        if self.has(CAP_SYS_PTRACE) {
            "tison has CAP_SYS_PTRACE already, so a user namespace or a security module guards it"
        } else {
            "run tison as its owner, or with CAP_SYS_PTRACE"
        }
    }

    /// What has refused to let this process trace `pid`.
    pub(crate) fn ptrace_blocker(&self, pid: i32, error: &io::Error) -> Refusal {
        let status = status_of(pid).unwrap_or_default();
        let tracer = field(&status, "TracerPid").filter(|&tracer| tracer != "0");
        let is_ours = parent_of(pid) == Some(std::process::id() as i32);
        let scope = read_value::<u8>("/proc/sys/kernel/yama/ptrace_scope").unwrap_or(0);
        let least_refusing_scope = if self.has(CAP_SYS_PTRACE) {
            3
        } else if is_ours {
            2
        } else {
            1
        };
        let grant = match self.container {
            Some(Container::Docker | Container::Podman) => {
                "start the container with --cap-add SYS_PTRACE, and run tison as its root"
            }
            Some(Container::Kubernetes) => {
                "add SYS_PTRACE to securityContext.capabilities of this container, and run tison as its root"
            }
            _ => "give this one run CAP_SYS_PTRACE",
        };
        let (cause, remedy): (String, String) = if let Some(tracer) = tracer {
            (
                format!("process {tracer} traces the target already"),
                "end that debugger or tracer".into(),
            )
        } else if !may_read(pid) {
            (
                format!("process {pid} belongs to another user or is privileged"),
                self.way_to_watch_others().into(),
            )
        } else if scope >= least_refusing_scope {
            let remedy = match scope {
                1 => format!("start the program under tison, or {grant}"),
                2 => grant.into(),
                _ => "have the machine restarted with a lower scope".into(),
            };
            (format!("kernel.yama.ptrace_scope is {scope}"), remedy)
        } else if self.has_seccomp_filter {
            (
                "a seccomp filter is in force".into(),
                "allow ptrace and process_vm_readv in its profile".into(),
            )
        } else {
            (
                format!("the kernel says \"{error}\""),
                "look for a security module's denial in its log".into(),
            )
        };
        Refusal { cause, remedy }
    }

    /// What refuses perf events when the paranoid level does not, and how to get past it.
    pub(crate) fn blocker(&self) -> String {
        if !self.has_seccomp_filter {
            return "a security module, such as SELinux or lockdown, refuses perf_event_open; its \
                    log names the rule to change for this user"
                .into();
        }
        let remedy = match self.container {
            Some(Container::Docker | Container::Podman | Container::Kubernetes)
                if self.has(CAP_PERFMON) =>
            {
                "give this container a seccomp profile that allows that one call"
            }
            Some(Container::Docker | Container::Podman | Container::Kubernetes) => {
                "give this container a seccomp profile that allows that one call, or the capability PERFMON"
            }
            _ => {
                "allow that one call in the sandbox's profile (systemd: SystemCallFilter=perf_event_open), \
                  or run tison outside it"
            }
        };
        format!("a seccomp filter refuses perf_event_open; {remedy}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capability_lifts_the_level_only_outside_user_namespaces() {
        let user = Permissions { paranoid_level: Some(2), ..Permissions::default() };
        assert_eq!([2, 1].map(|needed| user.level_above(needed)), [None, Some(2)]);
        let capable = Permissions { effective: 1 << CAP_PERFMON, ..user };
        assert_eq!(capable.level_above(0), None);
        let rootless = Permissions { is_in_user_namespace: true, ..capable };
        assert!(rootless.level_above(0) == Some(2) && rootless.grant().contains("outside"));
    }

    #[test]
    fn debians_level_is_lifted_only_by_sys_admin() {
        let user =
            Permissions { paranoid_level: Some(3), is_level_total: true, ..Permissions::default() };
        assert_eq!(user.grant(), "give this one run CAP_SYS_ADMIN");
        let with = |bit: u8| Permissions { effective: 1 << bit, ..user.clone() }.level_above(2);
        assert_eq!([with(CAP_PERFMON), with(CAP_SYS_ADMIN)], [Some(3), None]);
    }

    #[test]
    fn the_remedy_fits_the_container_and_the_kernel() {
        let docker = Permissions { container: Some(Container::Docker), ..Permissions::default() };
        assert!(docker.grant().contains("--cap-add PERFMON"));
        assert!(
            Permissions { is_before_perfmon: true, ..docker }
                .grant()
                .contains("--cap-add SYS_ADMIN")
        );
    }
}
