//! Which processor this is, in the notation of `PERF_CPUID` and perf's `mapfile.csv`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use regex_lite::Regex;

use crate::pmu::read_text;
use crate::syntax::number;

/// The variant and revision in an Arm MIDR.
const ARM_RELEASE: u64 = 0x00f0_000f;

/// The id of CPU number `cpu`: `AuthenticAMD-25-11-1`, or on Arm `0x00000000410fd4f0`.
pub(crate) fn detect(sysfs: &Path, cpu: u32) -> Option<String> {
    let midr = sysfs.join(format!("devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"));
    read_text(midr).or_else(|| x86_id(BufReader::new(File::open("/proc/cpuinfo").ok()?)))
}

fn x86_id(cpuinfo: impl BufRead) -> Option<String> {
    // The whole file is slow to make on a large machine.
    let first: Vec<_> =
        cpuinfo.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let field = |key: &str| {
        first
            .iter()
            .find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(':'))
            .map(str::trim)
    };
    let model = number(field("model")?)?;
    let stepping = field("stepping").and_then(number).unwrap_or(0);
    Some(format!("{}-{}-{model:X}-{stepping:X}", field("vendor_id")?, field("cpu family")?))
}

pub(crate) fn is_arm(id: &str) -> bool {
    id.starts_with("0x")
}

/// Whether `id` is one of the processors that a line of a map file stands for.
pub(crate) fn matches(pattern: &str, id: &str) -> bool {
    if is_arm(pattern) || is_arm(id) {
        let part = |text| number(text).map(|midr| midr & !ARM_RELEASE);
        return part(id).is_some() && part(id) == part(pattern);
    }
    Regex::new(&format!("(?i)^(?:{pattern})(?:-[0-9a-f]+)?$")).is_ok_and(|regex| regex.is_match(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_family_is_decimal_and_the_rest_hexadecimal() {
        let text = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel name\t: Xeon\nmodel\t\t: 85\n\
                    stepping\t: 11\n\nmodel\t: 1\n";
        assert_eq!(x86_id(text.as_bytes()).unwrap(), "GenuineIntel-6-55-B");
    }

    #[test]
    fn a_pattern_may_leave_out_the_release() {
        assert!(matches("GenuineIntel-6-8F", "GenuineIntel-6-8F-8"));
        assert!(!matches("GenuineIntel-6-8", "GenuineIntel-6-8F-8"));
        assert!(!matches("GenuineIntel-6-55-[01234]", "GenuineIntel-6-55-7"));
        assert!(matches("0x00000000410fd0c0", "0x00000000413fd0c1"));
        assert!(!matches("0x00000000410fd0c0", "0x00000000410fd400"));
    }
}
