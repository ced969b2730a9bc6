//! The PMUs in sysfs: their numbers, CPUs, fields and named events.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tison_format::{Attr, parse_range_list};

use crate::{Event, Pattern};

const MOST_CPUS: u32 = 1 << 16;

/// The fields that the built-in tables use, for a machine whose sysfs shows no core PMU. Names then
/// still resolve, and opening them reports the true cause.
const USUAL_FIELDS: [(&str, &str); 9] = [
    ("any", "config:21"),
    ("cmask", "config:24-31"),
    ("edge", "config:18"),
    ("event", "config:0-7,32-35"),
    ("frontend", "config1:0-23"),
    ("inv", "config:23"),
    ("ldlat", "config1:0-15"),
    ("offcore_rsp", "config1:0-63"),
    ("umask", "config:8-15"),
];
const USUAL_ARM_FIELDS: [(&str, &str); 1] = [("event", "config:0-15")];

#[derive(Debug)]
pub(crate) struct Pmu {
    pub name: String,
    pub is_core: bool,
    source: Source,
    event_names: OnceLock<Vec<String>>,
}

#[derive(Debug)]
enum Source {
    Sysfs(PathBuf),
    Assumed(&'static [(&'static str, &'static str)]),
}

/// A named event of a PMU, from sysfs or from a table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definition {
    pub name: String,
    /// Such as `event=0x3,umask=0xff`.
    pub terms: String,
    pub scale: Option<f64>,
    pub unit: String,
    pub description: Option<String>,
    pub is_deprecated: bool,
}

pub(crate) fn read_text(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().into())
}

/// The names in a folder, sorted.
pub(crate) fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    Ok(names)
}

pub(crate) fn cpu_list(text: &str) -> Option<Vec<u32>> {
    parse_range_list(text, MOST_CPUS)
}

/// The word of an attr that `name` stands for.
pub(crate) fn config_word<'a>(attr: &'a mut Attr, name: &str) -> Option<&'a mut u64> {
    match name {
        "config" => Some(&mut attr.config),
        "config1" => Some(&mut attr.config1),
        "config2" => Some(&mut attr.config2),
        "config3" => Some(&mut attr.config3),
        "config4" => Some(&mut attr.config4),
        _ => None,
    }
}

impl Pmu {
    pub fn all(sysfs: &Path) -> Vec<Self> {
        let devices = sysfs.join("bus/event_source/devices");
        let pmu = |name: String| {
            let folder = devices.join(&name);
            let is_core = name == "cpu" || folder.join("cpus").exists();
            Self { name, is_core, source: Source::Sysfs(folder), event_names: OnceLock::new() }
        };
        names_in(&devices).unwrap_or_default().into_iter().map(pmu).collect()
    }

    pub fn assumed(is_arm: bool) -> Self {
        let source = Source::Assumed(if is_arm { &USUAL_ARM_FIELDS } else { &USUAL_FIELDS });
        Self { name: "cpu".into(), is_core: true, source, event_names: OnceLock::new() }
    }

    pub fn read(&self, file: &str) -> Option<String> {
        let Source::Sysfs(folder) = &self.source else { return None };
        read_text(folder.join(file))
    }

    fn list(&self, subfolder: &str) -> Vec<String> {
        let Source::Sysfs(folder) = &self.source else { return Vec::new() };
        names_in(&folder.join(subfolder)).unwrap_or_default()
    }

    /// Whether `typed` names it. `imc` stands for `uncore_imc_0`, `uncore_imc_1` and so on.
    pub fn answers_to(&self, typed: &str) -> bool {
        let pattern = Pattern::new(typed);
        let is_number = |text: &str| text.chars().all(|digit| digit.is_ascii_hexdigit());
        let stem = self.name.rsplit_once('_').filter(|(_, number)| is_number(number));
        [Some(&*self.name), stem.map(|(stem, _)| stem)].into_iter().flatten().any(|name| {
            pattern.matches(name)
                || name.strip_prefix("uncore_").is_some_and(|short| pattern.matches(short))
        })
    }

    pub fn cpus(&self) -> Option<Vec<u32>> {
        cpu_list(&self.read(if self.is_core { "cpus" } else { "cpumask" })?)
    }

    /// An event of this PMU with every field zero.
    pub fn blank_event(&self) -> Result<Event, String> {
        let kind = match self.source {
            Source::Assumed(_) => Some(Attr::TYPE_RAW),
            Source::Sysfs(_) => self.read("type").and_then(|text| text.parse().ok()),
        };
        let kind = kind.ok_or_else(|| format!("sysfs gives no type for the PMU {}", self.name))?;
        let cpus = self.cpus();
        let is_uncore = !self.is_core && cpus.is_some();
        Ok(Event { pmu: Some(self.name.clone()), cpus, is_uncore, ..Event::new("", kind, 0) })
    }

    pub fn field_names(&self) -> Vec<String> {
        match self.source {
            Source::Assumed(fields) => fields.iter().map(|&(name, _)| name.into()).collect(),
            Source::Sysfs(_) => self.list("format"),
        }
    }

    pub fn field(&self, name: &str) -> Option<Field> {
        let text = match self.source {
            Source::Assumed(fields) => fields.iter().find(|field| field.0 == name)?.1.into(),
            Source::Sysfs(_) if name.contains('/') => return None,
            Source::Sysfs(_) => self.read(&format!("format/{name}"))?,
        };
        let (word, bits) = text.split_once(':')?;
        Some(Field { word: word.into(), bits: parse_range_list(bits, u64::BITS)? })
    }

    pub fn event_names(&self) -> &[String] {
        const PROPERTIES: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];
        self.event_names.get_or_init(|| {
            let mut names = self.list("events");
            names.retain(|name| !PROPERTIES.iter().any(|suffix| name.ends_with(suffix)));
            names
        })
    }

    pub fn event(&self, typed: &str) -> Option<Definition> {
        let name = self.event_names().iter().find(|name| name.eq_ignore_ascii_case(typed))?;
        let read = |suffix| self.read(&format!("events/{name}{suffix}"));
        Some(Definition {
            name: name.clone(),
            terms: read("")?,
            scale: read(".scale").and_then(|text| text.parse().ok()),
            unit: read(".unit").unwrap_or_default(),
            ..Definition::default()
        })
    }
}

/// Where a term's value goes in the attr.
pub(crate) struct Field {
    word: String,
    /// The place of each bit of the value, from the lowest.
    bits: Vec<u32>,
}

impl Field {
    /// Its bits in their word.
    pub fn mask(&self) -> u64 {
        self.bits.iter().fold(0, |mask, bit| mask | 1 << bit)
    }

    /// An error says what would fit.
    pub fn set(&self, attr: &mut Attr, value: u64) -> Result<(), String> {
        let largest = u64::MAX >> (64 - self.bits.len().min(64));
        if value > largest {
            return Err(format!("is at most {largest:#x}"));
        }
        let word = config_word(attr, &self.word);
        let word =
            word.ok_or_else(|| format!("goes in {}, which tison does not know", self.word))?;
        for (index, bit) in (0..64).zip(&self.bits) {
            *word |= (value >> index & 1) << bit;
        }
        Ok(())
    }
}
