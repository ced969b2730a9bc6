//! The modules that cost the most samples their names, each with its reason and its remedy.

use serde_json::{Value as Json, json};
use tison_profile::{Filter, Module, ModuleKind, Profile, Unnamed, printable};

use super::percent;

const MOST_LISTED: usize = 5;
/// A module with a smaller share of the samples is not worth the reader's time.
const LEAST_PERCENT: f64 = 1.0;

struct Advice {
    /// Part of the JSON format.
    code: &'static str,
    reason: &'static str,
    remedy: String,
}

/// In a report of branches a row counts branch records, and not samples.
fn all_samples(profile: &Profile) -> u64 {
    profile.rows.iter().map(|row| row.weight.samples).sum()
}

/// As comment lines.
pub(super) fn text(profile: &Profile, filter: &Filter) -> String {
    let (list, all) = (profile.unnamed_samples(filter), all_samples(profile));
    let notable = list.iter().take_while(|entry| percent(entry.samples, all) >= LEAST_PERCENT);
    if notable.clone().next().is_none() {
        return String::new();
    }
    let sum = list.iter().map(|entry| entry.samples).sum();
    let mut text = format!("# Unnamed Samples: {sum} of {all} ({:.2}%)\n", percent(sum, all));
    for entry in notable.take(MOST_LISTED) {
        let module = &profile.code.modules[entry.module];
        let Advice { reason, remedy, .. } = advice(module, entry.reason);
        let share = percent(entry.samples, all);
        text += &format!("# {share:7.2}%  {}: {reason}\n", printable(&module.name));
        text += &format!("#           {}\n", printable(&remedy));
    }
    text
}

pub(super) fn json(profile: &Profile, filter: &Filter) -> Json {
    let all = all_samples(profile);
    let entries = profile.unnamed_samples(filter).into_iter().map(|entry| {
        let module = &profile.code.modules[entry.module];
        let Advice { code, remedy, .. } = advice(module, entry.reason);
        json!({
            "dso": module.name,
            "path": module.path,
            "samples": entry.samples,
            "percent": percent(entry.samples, all),
            "reason": code,
            "remedy": remedy,
        })
    });
    entries.collect()
}

fn advice(module: &Module, why: Unnamed) -> Advice {
    let path = &module.path;
    let or_server = if module.build_id.is_empty() { "" } else { ", or set DEBUGINFOD_URLS" };
    let in_kernel = "Name its vmlinux with -k, or a copy of its /proc/kallsyms with --kallsyms";
    let a_copy =
        format!("Put the {path} that ran below a folder and name that with --symfs{or_server}");
    let is_packaged =
        ["/usr/", "/lib", "/bin/", "/sbin/"].iter().any(|start| path.starts_with(start))
            && !path.starts_with("/usr/local/");
    let (code, reason) = describe(why);
    let remedy = match (why, module.kind) {
        (Unnamed::Unmapped, _) => {
            "If records were lost, record at a lower rate. Load kernel modules before recording".into()
        }
        (Unnamed::KernelRestricted, _) => {
            "Give the recorder CAP_SYSLOG; `tison doctor` tells what hides the kernel's names".into()
        }
        (_, ModuleKind::Kernel) if !module.name.starts_with("[kernel.") => {
            "Load the same module, or name a copy of /proc/kallsyms from that boot with --kallsyms".into()
        }
        (_, ModuleKind::Kernel) => format!("{in_kernel}{or_server}"),
        (Unnamed::FileMissing | Unnamed::FileChanged | Unnamed::KernelChanged, _) => a_copy,
        (Unnamed::Stripped, _) if path.starts_with('[') => {
            format!("Install the kernel's debug package{or_server}")
        }
        (Unnamed::Stripped, _) if is_packaged => format!(
            "Install its package's -dbgsym (Debian, Ubuntu), or -debuginfo and -debugsource (Fedora, RHEL, SUSE){or_server}"
        ),
        (Unnamed::Stripped, _) => {
            "Build it with -g and do not strip it (CMake: RelWithDebInfo; Cargo: debug = true)".into()
        }
        (Unnamed::JitUndescribed, _) => {
            "Run node with --perf-basic-prof or --perf-prof, java with -XX:+UnlockDiagnosticVMOptions \
             -XX:+DumpPerfMapAtExit, python with -X perf, .NET with DOTNET_PerfMapEnabled=1"
                .into()
        }
        (Unnamed::JitStale, _) => format!("Delete {path}, and record again with the runtime's perf map turned on"),
        (Unnamed::JitUntrusted, _) => "Run as the file's owner, or report perf's recording with -f".into(),
    };
    Advice { code, reason, remedy }
}

fn describe(why: Unnamed) -> (&'static str, &'static str) {
    match why {
        Unnamed::Unmapped => ("unmapped", "no recorded mapping covers these addresses"),
        Unnamed::FileMissing => ("file_missing", "the file is not there, or may not be read"),
        Unnamed::FileChanged => ("file_changed", "the file is not the one that ran"),
        Unnamed::Stripped => ("stripped", "no symbols, and no debug file was found"),
        Unnamed::JitUndescribed => {
            ("jit_undescribed", "no perf map or jitdump file describes this code")
        }
        Unnamed::JitStale => ("jit_stale", "its perf map or jitdump file is another process's"),
        Unnamed::JitUntrusted => {
            ("jit_untrusted", "its perf map or jitdump file is another user's")
        }
        Unnamed::KernelRestricted => {
            ("kernel_restricted", "the kernel hides its addresses (/proc/kallsyms is restricted)")
        }
        Unnamed::KernelChanged => {
            ("kernel_changed", "the recorded kernel or module is not the running one")
        }
    }
}
