//! Names to and from a recording's trailer.

use std::sync::Arc;

use foldhash::HashMap;
use tison_binary::SourceFrame;
use tison_format::FileIdentity;
use tison_format::trailer::{ModuleNames, Trailer};
use tison_profile::{Code, LocationId, ModuleId, ModuleKind, Unnamed};

use super::Name;
use crate::image::{Image, ImageKind};

/// What tells an image from others with its path. It uses only the image's own record, since the
/// header's table of build-ids does not exist yet while it is being recorded.
fn identity(image: &Image) -> Vec<u8> {
    match (&image.kind, &image.mapped_as) {
        (ImageKind::KernelSymbol { start }, _) => start.to_le_bytes().into(),
        (_, FileIdentity::None) => Vec::new(),
        (_, FileIdentity::BuildId(id)) => id.clone(),
        (_, &FileIdentity::Inode { major, minor, inode, generation }) => {
            [major.into(), minor.into(), inode, generation].map(u64::to_le_bytes).concat()
        }
    }
}

pub(super) fn encode<'a>(
    code: &Code,
    modules: impl Iterator<Item = (&'a Image, ModuleId, &'a [(LocationId, bool)])>,
) -> Trailer {
    let functions = code.functions.values().iter().map(|function| function.name.clone());
    let strings = functions.chain(code.files.values().iter().cloned()).collect();
    let first_file = code.functions.len() as u32;
    let encode_module = |(image, id, locations): (&Image, ModuleId, &[(LocationId, bool)])| {
        // A return address is stored as the call before it, which is what was looked up.
        let looked_up = |&(id, is_return): &(LocationId, bool)| {
            let location = &code.locations[id];
            (location.offset.wrapping_sub(is_return.into()), u64::from(is_return), location)
        };
        let mut locations: Vec<_> = locations.iter().map(looked_up).collect();
        locations.sort_by_key(|&(offset, ..)| offset);
        locations.dedup_by_key(|&mut (offset, ..)| offset);
        let mut names = ModuleNames {
            path: image.path.to_string_lossy().into(),
            identity: identity(image),
            is_application: code.modules[id].kind == ModuleKind::Application,
            ..ModuleNames::default()
        };
        let mut previous = 0;
        for (offset, step_back, location) in locations {
            names.offset_steps.push(offset - std::mem::replace(&mut previous, offset));
            names.symbol_offsets.push(location.symbol_offset.saturating_sub(step_back));
            names.unnamed.push(Unnamed::code(location.unnamed));
            names.frame_counts.push(location.frames.len() as u32);
            for frame in &location.frames {
                names.names.push(frame.function.0);
                names.files.push(frame.file.map_or(0, |file| first_file + file.0 + 1));
                names.lines.push(frame.line);
            }
        }
        names
    };
    Trailer { strings, modules: modules.map(encode_module).collect(), ..Trailer::default() }
}

#[derive(Default)]
pub(super) struct StoredNames(HashMap<(String, Vec<u8>), Arc<StoredModule>>);

impl StoredNames {
    pub fn new(trailer: &Trailer) -> Self {
        let strings: Vec<Arc<str>> =
            trailer.strings.iter().map(|text| text.as_str().into()).collect();
        let decode = |names: &ModuleNames| {
            let module = StoredModule::decode(names, &strings)?;
            Some(((names.path.clone(), names.identity.clone()), Arc::new(module)))
        };
        Self(trailer.modules.iter().filter_map(decode).collect())
    }

    pub fn of(&self, image: &Image) -> Option<Arc<StoredModule>> {
        self.0.get(&(image.path.to_string_lossy().into(), identity(image))).cloned()
    }
}

pub(super) struct StoredModule {
    pub is_application: bool,
    /// Whether the recorder had its debug information.
    pub has_lines: bool,
    /// Sorted by offset.
    names: Vec<(u64, Name)>,
}

impl StoredModule {
    /// `None` when the columns disagree.
    fn decode(columns: &ModuleNames, strings: &[Arc<str>]) -> Option<Self> {
        let string = |index: u32| strings.get(index as usize).cloned();
        let mut frames = columns.names.iter().zip(&columns.files).zip(&columns.lines);
        let mut next_frame = || {
            let ((&name, &file), &line) = frames.next()?;
            Some(SourceFrame {
                name: string(name)?,
                file: file.checked_sub(1).and_then(string),
                line,
            })
        };
        let mut offset = 0_u64;
        let mut names = Vec::new();
        for (index, &step) in columns.offset_steps.iter().enumerate() {
            offset = offset.checked_add(step)?;
            let name = Name {
                frames: (0..*columns.frame_counts.get(index)?)
                    .map(|_| next_frame())
                    .collect::<Option<_>>()?,
                symbol_offset: *columns.symbol_offsets.get(index)?,
                unnamed: Unnamed::from_code(*columns.unnamed.get(index)?),
            };
            names.push((offset, name));
        }
        let has_lines = columns.files.iter().any(|&file| file != 0);
        Some(Self { is_application: columns.is_application, has_lines, names })
    }

    pub fn get(&self, offset: u64) -> Option<Name> {
        let index = self.names.binary_search_by_key(&offset, |&(offset, _)| offset).ok()?;
        Some(self.names[index].1.clone())
    }
}
