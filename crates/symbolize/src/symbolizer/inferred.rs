//! The names of frames that earlier versions of tison inferred.

use foldhash::HashMap;
use tison_profile::{Code, Frame, Function, FunctionId, INFERRED, LocationId, ModuleId};

/// An inferred frame has a copy of its location, in which each name ends in [`INFERRED`].
#[derive(Default)]
pub(super) struct InferredLocations {
    /// By their originals.
    copies: HashMap<LocationId, LocationId>,
    /// The originals whose copies have no names yet.
    unnamed: Vec<LocationId>,
    functions: HashMap<(ModuleId, String), FunctionId>,
}

impl InferredLocations {
    pub fn copy_of(&mut self, original: LocationId, code: &mut Code) -> LocationId {
        *self.copies.entry(original).or_insert_with(|| {
            self.unnamed.push(original);
            code.locations.push(code.locations[original].clone())
        })
    }

    /// Call it once the originals have their names.
    pub fn name_new_copies(&mut self, code: &mut Code) {
        for original in std::mem::take(&mut self.unnamed) {
            let mut location = code.locations[original].clone();
            for frame in &mut location.frames {
                let name = code.functions[frame.function].name.clone();
                frame.function = self.function(location.module, name, code);
            }
            if location.frames.is_empty() {
                // The mark needs a name to stand on.
                let name =
                    format!("[{}]", code.modules[location.module].name.trim_matches(['[', ']']));
                let function = self.function(location.module, name, code);
                location.frames.push(Frame { function, file: None, line: 0 });
            }
            code.locations[self.copies[&original]] = location;
        }
    }

    fn function(&mut self, module: ModuleId, name: String, code: &mut Code) -> FunctionId {
        let function = self.functions.entry((module, name + INFERRED));
        *function.or_insert_with_key(|(_, name)| {
            code.functions.push(Function { name: name.clone(), module })
        })
    }
}
