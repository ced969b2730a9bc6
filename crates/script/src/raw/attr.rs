//! `struct perf_event_attr` as text.

use tison_format::{Attr, AttrFlags};

use super::text::{Hex, set_bits};

const TYPES: [&str; 6] = [
    "PERF_TYPE_HARDWARE",
    "software",
    "tracepoint",
    "PERF_TYPE_HW_CACHE",
    "PERF_TYPE_RAW",
    "breakpoint",
];
const HARDWARE: &str = "CPU_CYCLES INSTRUCTIONS CACHE_REFERENCES CACHE_MISSES BRANCH_INSTRUCTIONS \
    BRANCH_MISSES BUS_CYCLES STALLED_CYCLES_FRONTEND STALLED_CYCLES_BACKEND REF_CPU_CYCLES";
const SOFTWARE: &str = "CPU_CLOCK TASK_CLOCK PAGE_FAULTS CONTEXT_SWITCHES CPU_MIGRATIONS \
    PAGE_FAULTS_MIN PAGE_FAULTS_MAJ ALIGNMENT_FAULTS EMULATION_FAULTS DUMMY BPF_OUTPUT CGROUP_SWITCHES";
/// perf lists a sample's fields in this order, which is not that of their bits.
const SAMPLE_FIELDS: &str = "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW \
    BRANCH_STACK REGS_USER STACK_USER IDENTIFIER REGS_INTR DATA_SRC WEIGHT PHYS_ADDR AUX CGROUP \
    DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT TRANSACTION";

/// The fields that are not zero, as names and values. `evlist -v` joins each pair with `: `.
pub(crate) fn attr_fields(attr: &Attr) -> Vec<(String, String)> {
    let annotated = |value: String, meaning: Option<String>| match meaning {
        Some(meaning) => format!("{value} ({meaning})"),
        None => value,
    };
    let type_name = TYPES.get(attr.kind as usize).map(|&name| name.into());
    let sample_fields = SAMPLE_FIELDS.split(' ');
    let sample_fields =
        sample_fields.filter(|field| attr.sample_type.iter_names().any(|(name, _)| name == *field));
    let mut fields = vec![
        ("type".into(), annotated(attr.kind.to_string(), type_name)),
        ("size".into(), attr.size.to_string()),
        ("config".into(), annotated(Hex(attr.config).to_string(), config_name(attr))),
        ("{ sample_period, sample_freq }".into(), attr.sample_period.to_string()),
        ("sample_type".into(), joined(sample_fields)),
        ("read_format".into(), joined(attr.read_format.iter_names().map(|(name, _)| name))),
    ];
    let flags = |mask: u64| {
        let set = set_bits(attr.flags.bits() & mask);
        let names = set.filter_map(|bit| AttrFlags::from_bits(1 << bit)?.iter_names().next());
        names.map(|(name, _)| (name.to_lowercase(), "1".to_owned()))
    };
    let before_precise_ip = AttrFlags::MMAP_DATA.bits() - 1;
    fields.extend(flags(before_precise_ip));
    fields.push(("precise_ip".into(), attr.precise_ip.to_string()));
    fields.extend(flags(!before_precise_ip));
    let rest = [
        ("{ wakeup_events, wakeup_watermark }", attr.wakeup_events.to_string()),
        ("bp_type", attr.bp_type.to_string()),
        ("{ bp_addr, config1 }", Hex(attr.config1).to_string()),
        ("{ bp_len, config2 }", Hex(attr.config2).to_string()),
        ("branch_sample_type", joined(attr.branch_sample_type.iter_names().map(|(name, _)| name))),
        ("sample_regs_user", Hex(attr.sample_regs_user).to_string()),
        ("sample_stack_user", attr.sample_stack_user.to_string()),
        ("clockid", attr.clockid.to_string()),
        ("sample_regs_intr", Hex(attr.sample_regs_intr).to_string()),
        ("aux_watermark", attr.aux_watermark.to_string()),
        ("sample_max_stack", attr.sample_max_stack.to_string()),
        ("aux_sample_size", attr.aux_sample_size.to_string()),
        ("aux_action", Hex(attr.aux_action.into()).to_string()),
        ("sig_data", attr.sig_data.to_string()),
        ("config3", Hex(attr.config3).to_string()),
        ("config4", Hex(attr.config4).to_string()),
    ];
    fields.extend(rest.map(|(name, value)| (name.into(), value)));
    fields.retain(|(_, value)| !matches!(value.as_str(), "" | "0"));
    fields
}

/// Appends the attr as `stat -vv` prints it: a field a line, between two rules.
pub fn write_attr_block(attr: &Attr, out: &mut String) {
    let rule = "-".repeat(60);
    put!(out, "{rule}\nperf_event_attr:\n");
    for (name, value) in attr_fields(attr) {
        put!(out, "  {name:32} {value}\n");
    }
    put!(out, "{rule}\n");
}

fn joined<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.collect::<Vec<_>>().join("|")
}

fn config_name(attr: &Attr) -> Option<String> {
    let word = |list: &'static str, index: u64| list.split(' ').nth(usize::try_from(index).ok()?);
    let config = attr.config;
    Some(match attr.kind {
        Attr::TYPE_HARDWARE => format!("PERF_COUNT_HW_{}", word(HARDWARE, config)?),
        Attr::TYPE_SOFTWARE => format!("PERF_COUNT_SW_{}", word(SOFTWARE, config)?),
        Attr::TYPE_HW_CACHE => format!(
            "PERF_COUNT_HW_CACHE_RESULT_{} | PERF_COUNT_HW_CACHE_OP_{} | PERF_COUNT_HW_CACHE_{}",
            word("ACCESS MISS", config >> 16 & 0xff)?,
            word("READ WRITE PREFETCH", config >> 8 & 0xff)?,
            word("L1D L1I LL DTLB ITLB BPU NODE", config & 0xff)?,
        ),
        _ => return None,
    })
}
