//! What this user can measure on this machine.

use serde_json::{Map, Value as Json, json};
use tison_capture::Permissions;
use tison_profile::printable;

use crate::checks::{self, Finding, Verdict};

/// The result of each check.
pub struct Machine {
    permissions: Permissions,
    /// Each with its key in JSON and its title. The first is the one that recording needs.
    findings: Vec<(&'static str, &'static str, Finding)>,
}

/// Runs every check.
pub fn examine(may_contact_servers: bool) -> Machine {
    let permissions = Permissions::read();
    let own = Finding::of(checks::own_programs);
    // When no event opens, these would only repeat the reason.
    let has_events = own.verdict == Verdict::Yes;
    let with_events = |check: fn() -> _| match has_events {
        true => Finding::of(check),
        false => Finding::new(Verdict::Unknown, "cannot be tried without events"),
    };
    let findings = vec![
        ("own_programs", "Your own programs", own),
        ("deep_stacks", "Deep stacks", checks::deep_stacks(&permissions)),
        ("locked_memory", "Locked memory", with_events(checks::locked_memory)),
        ("rate", "Sampling rate", checks::highest_rate()),
        ("pmu", "Hardware counters", with_events(checks::hardware_counters)),
        ("kernel", "The kernel", with_events(checks::kernel)),
        ("kernel_names", "Kernel names", checks::kernel_names(&permissions)),
        ("whole_cpus", "Whole CPUs", with_events(checks::whole_cpus)),
        ("tracepoints", "Tracepoints", with_events(checks::tracepoints)),
        ("debuginfod", "debuginfod", Finding::of(|| checks::debuginfod(may_contact_servers))),
    ];
    Machine { permissions, findings }
}

impl Machine {
    /// Whether this user's own programs can be sampled.
    pub fn can_record(&self) -> bool {
        matches!(self.findings[0].2.verdict, Verdict::Yes | Verdict::Partly)
    }

    /// The findings and their remedies, for a terminal.
    pub fn text(&self) -> String {
        let mut lines = self.setting();
        lines.push(String::new());
        for (_, title, finding) in &self.findings {
            lines.push(format!("{title:<18} {:<7} {}", word(finding.verdict), finding.detail));
            lines
                .extend(finding.remedy.iter().map(|remedy| format!("{:<26} Remedy: {remedy}", "")));
        }
        lines.push(String::new());
        lines.extend(self.ways_to_grant());
        lines.push(match self.can_record() {
            true => "You can record: tison flamegraph -o cpu.svg -- ./app".into(),
            false => {
                "You cannot record here, but can read recordings that were made elsewhere.".into()
            }
        });
        lines.iter().map(|line| format!("{}\n", printable(line))).collect()
    }

    fn setting(&self) -> Vec<String> {
        let permissions = &self.permissions;
        let system = rustix::system::uname();
        let release = system.release().to_string_lossy();
        let machine = system.machine().to_string_lossy();
        let level = permissions.paranoid_level.map_or("unknown".into(), |level| level.to_string());
        let list =
            |items: Vec<&str>| if items.is_empty() { "none".into() } else { items.join(", ") };
        let container = permissions.container.map(|kind| format!("{kind:?}"));
        let confinement = [
            container.as_deref(),
            permissions.is_in_user_namespace.then_some("a user namespace"),
            permissions.has_seccomp_filter.then_some("a seccomp filter"),
        ];
        let user = rustix::process::geteuid().as_raw();
        vec![
            format!(
                "Linux {release} on {machine}, as user {user}; kernel.perf_event_paranoid is {level}"
            ),
            format!("Capabilities: {}", list(permissions.capabilities())),
            format!("Confinement: {}", list(confinement.into_iter().flatten().collect())),
        ]
    }

    /// From the narrowest. None of them opens the machine to all of its users.
    fn ways_to_grant(&self) -> Vec<String> {
        let permissions = &self.permissions;
        let is_wanted = self.findings.iter().any(|(.., finding)| finding.wants_capability);
        if !is_wanted || !permissions.can_be_granted() {
            return Vec::new();
        }
        let name = permissions.capability().trim_start_matches("CAP_").to_ascii_lowercase();
        let both = format!("+{name},+syslog");
        [
            "To give capabilities to one run, and to its command:",
            "  sudo setpriv --reuid=$(id -u) --regid=$(id -g) --init-groups \\",
            &format!("    --inh-caps={both} --ambient-caps={both} \"$(command -v tison)\" record ..."),
            "On a cluster, ask whether jobs on exclusive nodes can have a lower paranoid level while they run.",
            "",
        ]
        .map(String::from)
        .into()
    }

    /// The same, for a program.
    pub fn json(&self) -> Json {
        let check = |(key, _, finding): &(&str, &str, Finding)| {
            let Finding { verdict, detail, remedy, .. } = finding;
            (
                key.to_string(),
                json!({"verdict": word(*verdict), "detail": detail, "remedy": remedy}),
            )
        };
        let permissions = &self.permissions;
        json!({
            "version": 1,
            "paranoid_level": permissions.paranoid_level,
            "capabilities": permissions.capabilities(),
            "seccomp_filter": permissions.has_seccomp_filter,
            "user_namespace": permissions.is_in_user_namespace,
            "container": permissions.container.map(|kind| format!("{kind:?}")),
            "checks": self.findings.iter().map(check).collect::<Map<_, _>>(),
        })
    }
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Yes => "yes",
        Verdict::Partly => "partly",
        Verdict::No => "no",
        Verdict::Unknown => "unknown",
    }
}
