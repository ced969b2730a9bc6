//! `--header`: what a recording says about the machine and the run.

use std::time::SystemTime;

use chrono::{DateTime, Local};
use tison_format::{Cursor, Form, Header, Malformed, features};

use super::attr::attr_fields;
use super::text::{name, string};
use super::{events, topology};

const CLOCKS: [(u32, &str); 5] =
    [(0, "realtime"), (1, "monotonic"), (4, "monotonic_raw"), (7, "boottime"), (11, "tai")];

/// What [`write_header`] needs besides the recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeaderOptions {
    /// When the file was last changed.
    pub captured: Option<SystemTime>,
    /// Whether to print the topology of CPUs, caches and memory: `-I`.
    pub topology: bool,
}

/// Appends the header, every line a comment.
pub fn write_header(header: &Header, options: HeaderOptions, out: &mut String) {
    const CLOSING: &str = "# ========\n#\n";
    out.push_str("# ========\n");
    let captured =
        options.captured.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    if let Some(time) = captured.and_then(|since| local_time(since.as_secs())) {
        put!(out, "# captured on    : {}\n", time.format("%a %b %e %T %Y"));
    }
    let (start, size) = header.data;
    put!(out, "# header version : {}\n", u8::from(!header.has_old_magic));
    put!(out, "# data offset    : {start}\n# data size      : {size}\n");
    put!(out, "# feat offset    : {}\n", start.saturating_add(size));
    if header.form == Form::Pipe {
        out.push_str(CLOSING);
    }

    let mut unknown = 0;
    for feature in header.features.present() {
        let (Some(label), Some(section)) = (features::name(feature), header.features.get(feature))
        else {
            unknown += 1;
            continue;
        };
        let section = &mut Cursor::new(section, header.order);
        let before = out.len();
        let outcome = match topology::writer(feature) {
            Some(write) if options.topology => write(header, section, out),
            Some(_) => {
                put!(out, "# {label} info available, use -I to display\n");
                Ok(())
            }
            None => write_feature(header, feature, section, out),
        };
        if let Err(error) = outcome {
            out.truncate(before);
            put!(out, "# {label} cannot be read: {error}\n");
        }
    }
    if unknown > 0 {
        put!(out, "# unknown features skipped: {unknown}\n");
    }
    if header.form == Form::File {
        out.push_str("# missing features: ");
        let missing =
            (1..=features::PMU_CAPS).filter(|&feature| header.features.get(feature).is_none());
        missing.filter_map(features::name).for_each(|label| put!(out, "{label} "));
        put!(out, "\n{CLOSING}");
    }
}

fn local_time(seconds: u64) -> Option<DateTime<Local>> {
    const YEAR_10000: i64 = 253_402_300_800;
    let seconds = i64::try_from(seconds).ok().filter(|&seconds| seconds < YEAR_10000)?;
    DateTime::from_timestamp(seconds, 0).map(Into::into)
}

fn write_feature(
    header: &Header,
    feature: u8,
    section: &mut Cursor,
    out: &mut String,
) -> Result<(), Malformed> {
    match feature {
        features::HOSTNAME => put!(out, "# hostname : {}\n", string(section)?),
        features::OSRELEASE => put!(out, "# os release : {}\n", string(section)?),
        features::VERSION => put!(out, "# perf version : {}\n", string(section)?),
        features::ARCH => put!(out, "# arch : {}\n", string(section)?),
        features::NRCPUS => {
            let available = section.u32()?;
            let online = section.u32()?;
            put!(out, "# nrcpus online : {online}\n# nrcpus avail : {available}\n");
        }
        // Some machines have nothing to say here, and the section is then empty.
        features::CPUDESC | features::CPUID if section.rest().is_empty() => {}
        features::CPUDESC => put!(out, "# cpudesc : {}\n", string(section)?),
        features::CPUID => put!(out, "# cpuid : {}\n", string(section)?),
        features::TOTAL_MEM => put!(out, "# total memory : {} kB\n", section.u64()?),
        features::CMDLINE => {
            let words = section.list(|section| Ok(string(section)?.replace('\'', "\\'") + " "))?;
            put!(out, "# cmdline : {}\n", words.concat());
        }
        features::EVENT_DESC => write_events(header, out),
        features::BRANCH_STACK => out.push_str("# contains samples with branch stack\n"),
        features::PMU_MAPPINGS => {
            let pmus = section.list(|section| {
                let number = section.u32()?;
                Ok(format!("{} = {number}", string(section)?))
            })?;
            put!(out, "# pmu mappings: {}\n", listed(&pmus));
        }
        features::GROUP_DESC => {
            events::groups(header).iter().for_each(|(_, text)| put!(out, "# group: {text}\n"));
        }
        features::AUXTRACE => out.push_str("# contains AUX area data (e.g. instruction trace)\n"),
        features::STAT => out.push_str("# contains stat data\n"),
        features::SAMPLE_TIME => {
            let first = section.u64()?;
            let last = section.u64()?;
            for (which, time) in [("first", first), ("last", last)] {
                let seconds = time / 1_000_000_000;
                let micros = time / 1000 % 1_000_000;
                put!(out, "# time of {which} sample : {seconds}.{micros:06}\n");
            }
            put!(out, "# sample duration : {:10.3} ms\n", last.saturating_sub(first) as f64 / 1e6);
        }
        features::CLOCKID => {
            put!(out, "# clockid frequency: {} MHz\n", section.u64()?.saturating_mul(1000))
        }
        features::DIR_FORMAT => put!(out, "# directory data version : {}\n", section.u64()?),
        features::COMPRESSED => {
            let _version = section.u32()?;
            let method = if section.u32()? == 1 { "Zstd" } else { "Unknown" };
            let level = section.i32()?;
            let ratio = section.u32()?;
            put!(out, "# compressed : {method}, level = {level}, ratio = {ratio}\n");
        }
        features::CPU_PMU_CAPS => put!(out, "# cpu pmu capabilities: {}\n", capabilities(section)?),
        features::CLOCK_DATA => write_clock(section, out)?,
        features::HYBRID_TOPOLOGY => {
            out.push_str("# hybrid cpu system:\n");
            for _ in 0..section.u32()? {
                put!(out, "# {} cpu list : {}\n", string(section)?, string(section)?);
            }
        }
        features::PMU_CAPS => {
            for _ in 0..section.u32()? {
                let capabilities = capabilities(section)?;
                put!(out, "# {} pmu capabilities: {capabilities}\n", string(section)?);
            }
        }
        _ => {}
    }
    Ok(())
}

fn write_events(header: &Header, out: &mut String) {
    for event in header.events() {
        put!(out, "# event : name = {}, ", name(&event.name));
        if !event.ids.is_empty() {
            let ids: Vec<String> = event.ids.iter().map(u64::to_string).collect();
            put!(out, ", id = {{ {} }}", ids.join(", "));
        }
        attr_fields(&event.attr).iter().for_each(|(name, value)| put!(out, ", {name} = {value}"));
        out.push('\n');
    }
}

fn listed(items: &[String]) -> String {
    if items.is_empty() { "not available".into() } else { items.join(", ") }
}

fn capabilities(section: &mut Cursor) -> Result<String, Malformed> {
    Ok(listed(&section.list(|section| Ok(format!("{}={}", string(section)?, string(section)?)))?))
}

fn write_clock(section: &mut Cursor, out: &mut String) -> Result<(), Malformed> {
    const SECOND: u64 = 1_000_000_000;
    let _version = section.u32()?;
    let id = section.u32()?;
    let wall = section.u64()?;
    let time = section.u64()?;
    let clock = CLOCKS.iter().find(|&&(known, _)| known == id).map_or("unknown", |&(_, name)| name);
    let date =
        local_time(wall / SECOND).ok_or(Malformed("the date is impossible"))?.format("%F %T");
    let micros = wall % SECOND / 1000;
    put!(out, "# clockid: {clock} ({id})\n");
    put!(out, "# reference time: {date}.{micros:06} = {}.{micros:06} (TOD)", wall / SECOND);
    put!(out, " = {}.{:09} ({clock})\n", time / SECOND, time % SECOND);
    Ok(())
}
