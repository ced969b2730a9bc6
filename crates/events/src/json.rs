//! Further tables, in the JSON format of perf's `pmu-events` folder.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;

use crate::pmu::{Definition, Pmu, names_in};
use crate::syntax::number;
use crate::{Error, cpu, tables};

const LARGEST_FILE: u64 = 64 << 20;
/// The keys that become terms of the same value.
const TERMS: [(&str, &str); 13] = [
    ("UMask", "umask"),
    ("CounterMask", "cmask"),
    ("Invert", "inv"),
    ("EdgeDetect", "edge"),
    ("AnyThread", "any"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("NodeType", "type"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
];
/// Intel's tables give the fixed counters made-up codes, which older kernels do not know.
const FIXED: [(&str, &str); 5] = [
    ("inst_retired.any", "event=0xc0"),
    ("cpu_clk_unhalted.thread", "event=0x3c"),
    ("cpu_clk_unhalted.core", "event=0x3c"),
    ("cpu_clk_unhalted.thread_any", "event=0x3c,any=1"),
    ("cpu_clk_unhalted.ref", "event=0,umask=3"),
];
/// The units whose PMU has another name.
const UNITS: [(&str, &str); 8] = [
    ("cbo", "cbox"),
    ("sbo", "sbox"),
    ("qpi ll", "qpi"),
    ("upi ll", "upi"),
    ("imph-u", "arb"),
    ("l3pmc", "amd_l3"),
    ("dfpmc", "amd_df"),
    ("umcpmc", "amd_umc"),
];

/// An event of a loaded table.
pub(crate) struct Loaded {
    /// `None` for any core.
    pub unit: Option<String>,
    pub definition: Definition,
}

impl Loaded {
    pub fn is_for(&self, pmu: &Pmu) -> bool {
        match &self.unit {
            None => pmu.is_core,
            Some(unit) if pmu.is_core => tables::is_for_core(unit, &pmu.name),
            Some(unit) => pmu.answers_to(unit),
        }
    }
}

/// One object of a table, with its keys in lower case and without its blank values.
#[derive(Clone)]
struct Fields(HashMap<String, String>);

fn failure(path: &Path, reason: impl ToString) -> Error {
    Error::Table { path: path.into(), reason: reason.to_string() }
}

/// Loads one file, one CPU's folder, or the folder that a `mapfile.csv` gives for `cpu_id`.
pub(crate) fn load(path: &Path, cpu_id: &str) -> Result<Vec<Loaded>, Error> {
    let files =
        if path.is_dir() { json_files(&folder_for(path, cpu_id)?)? } else { vec![path.into()] };
    let mut standard = None;
    let mut events = Vec::new();
    for file in files {
        for mut fields in objects(&file)? {
            if let Some(name) = fields.get("ArchStdEvent") {
                let known = standard.get_or_insert_with(|| standard_objects(&file));
                let Some(base) = known.get(&name.to_lowercase()) else {
                    let reason =
                        format!("no file in the two folders above defines the ArchStdEvent {name}");
                    return Err(failure(&file, reason));
                };
                fields = Fields(base.0.clone().into_iter().chain(fields.0).collect());
            }
            if let Some(name) = fields.get("EventName") {
                let event = fields.event(&name.to_lowercase());
                events.push(event.map_err(|reason| failure(&file, format!("{name}: {reason}")))?);
            } else if fields.get("EventCode").is_some() {
                return Err(failure(&file, "an event has an EventCode but no EventName"));
            }
        }
    }
    if events.is_empty() {
        let reason = "it defines no event; give a folder of .json files such as \
                      [{\"EventName\": \"my.event\", \"EventCode\": \"0xc0\"}]";
        return Err(failure(path, reason));
    }
    Ok(events)
}

fn folder_for(path: &Path, cpu_id: &str) -> Result<PathBuf, Error> {
    let arch = if cpu::is_arm(cpu_id) { "arm64" } else { "x86" };
    let roots = [path.into(), path.join(arch), path.join("arch").join(arch)];
    let Some(root) = roots.iter().find(|root| root.join("mapfile.csv").exists()) else {
        return Ok(path.into());
    };
    let map = root.join("mapfile.csv");
    for line in read(&map)?.split(['\r', '\n']) {
        let cells: Vec<_> =
            line.split([',', ';', '\t']).map(|cell| cell.trim().trim_matches('"')).collect();
        if let [pattern, _version, folder, ..] = cells[..]
            && cpu::matches(pattern, cpu_id)
        {
            return Ok(root.join(folder.trim_start_matches('/')));
        }
    }
    let reason = format!(
        "no line of the form CPUID,VERSION,FOLDER,core matches this CPU ({cpu_id}); give the CPU's own folder"
    );
    Err(failure(&map, reason))
}

fn json_files(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut names = names_in(folder).map_err(|error| failure(folder, error))?;
    names.retain(|name| !name.starts_with('.') && name.to_lowercase().ends_with(".json"));
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

/// The events that Arm's tables refer to by name, which lie above the CPU's folder.
fn standard_objects(file: &Path) -> HashMap<String, Fields> {
    let file = file.canonicalize().unwrap_or_default();
    let files = file.ancestors().skip(2).take(2).flat_map(json_files).flatten();
    let named = |fields: Fields| {
        Some((fields.get("EventName").or(fields.get("MetricName"))?.to_lowercase(), fields))
    };
    files.flat_map(|file| objects(&file)).flatten().filter_map(named).collect()
}

fn read(path: &Path) -> Result<String, Error> {
    let file = File::open(path).map_err(|error| failure(path, error))?;
    let mut reader = DecodeReaderBytes::new(file).take(LARGEST_FILE);
    let mut text = String::new();
    reader.read_to_string(&mut text).map_err(|error| failure(path, error))?;
    if reader.limit() == 0 {
        return Err(failure(path, "it is larger than 64 MB; split it"));
    }
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn objects(file: &Path) -> Result<Vec<Fields>, Error> {
    let json = serde_json::from_str(&read(file)?);
    let items =
        match json.map_err(|error| failure(file, format!("it is not valid JSON: {error}")))? {
            Value::Array(items) => items,
            // Intel's own files wrap the list.
            Value::Object(mut object) => match object.remove("Events") {
                Some(Value::Array(items)) => items,
                _ => vec![Value::Object(object)],
            },
            other => vec![other],
        };
    let field = |(key, value): (String, Value)| {
        let text = match value {
            Value::Null => return None,
            Value::String(text) => text.trim().into(),
            Value::Bool(flag) => u8::from(flag).to_string(),
            other => other.to_string(),
        };
        (!text.is_empty()).then(|| (key.trim().to_lowercase(), text))
    };
    let fields = |item| match item {
        Value::Object(object) => Ok(Fields(object.into_iter().filter_map(field).collect())),
        _ => Err(failure(file, "it must be a list of objects, one for each event")),
    };
    items.into_iter().map(fields).collect()
}

impl Fields {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(&key.to_lowercase()).map(String::as_str)
    }

    /// Of several values, as in `0xB7, 0xBB`, the kernel finds the others from the first.
    fn number(&self, key: &str) -> Result<Option<u64>, String> {
        let parse = |text: &str| {
            let is_list = text.split(',').all(|item| item.trim().to_lowercase().starts_with("0x"));
            let first = text.split(',').next().filter(|_| is_list).map_or(text, str::trim);
            number(first)
                .ok_or_else(|| format!("{key} is `{text}`, not a number such as 12 or 0xc"))
        };
        self.get(key).map(parse).transpose()
    }

    fn event(&self, name: &str) -> Result<Loaded, String> {
        let unit = self
            .get("Unit")
            .map(str::to_lowercase)
            .filter(|unit| !["cpu", "core"].contains(&&**unit));
        let unit = unit.map(|unit| {
            UNITS.iter().find(|known| known.0 == unit).map_or(unit, |known| known.1.into())
        });
        let mut definition = Definition {
            name: name.into(),
            terms: self.terms(name)?,
            description: self.get("BriefDescription").map(String::from),
            is_deprecated: self.get("Deprecated").is_some_and(|flag| flag != "0"),
            ..Definition::default()
        };
        if let Some(text) = self.get("ScaleUnit") {
            let mut splits =
                (1..=text.len().min(64)).rev().filter_map(|end| text.split_at_checked(end));
            let split = splits.find_map(|(scale, unit)| Some((scale.parse().ok()?, unit.trim())));
            let (scale, unit) =
                split.ok_or("its ScaleUnit must start with a number, as in 64Bytes")?;
            definition.scale = Some(scale);
            definition.unit = unit.into();
        }
        Ok(Loaded { unit, definition })
    }

    fn terms(&self, name: &str) -> Result<String, String> {
        if let Some((_, terms)) = FIXED.iter().find(|fixed| fixed.0 == name) {
            return Ok((*terms).into());
        }
        let extension = self.number("ExtSel")?.unwrap_or(0) << 8;
        let mut terms = match (self.number("ConfigCode")?, self.number("EventCode")?) {
            (Some(config), _) => format!("config={config:#x}"),
            (None, None) if self.get("UMask").is_none() && self.get("Unit").is_none() => {
                return Err("it has no EventCode".into());
            }
            (None, code) => format!("event={:#x}", code.unwrap_or(0) | extension),
        };
        let mut add = |term: &str, value: u64| {
            if value != 0 {
                terms += &format!(",{term}={value:#x}");
            }
        };
        for (key, term) in TERMS {
            let high = if term == "umask" { self.number("UMaskExt")?.unwrap_or(0) << 8 } else { 0 };
            add(term, self.number(key)?.unwrap_or(0) | high);
        }
        let value = self.number("MSRValue")?.unwrap_or(0);
        match self.number("MSRIndex")?.unwrap_or(0) {
            0 if value == 0 => {}
            0x1a6 | 0x1a7 | 0x3e0..=0x3e3 => add("offcore_rsp", value),
            0x3f6 => add("ldlat", value),
            0x3f7 => add("frontend", value),
            index => return Err(format!("tison knows no term for its MSRIndex {index:#x}")),
        }
        if let Some(filter) = self.get("Filter").filter(|filter| filter.contains('=')) {
            terms += &format!(",{filter}");
        }
        Ok(terms)
    }
}
