//! An interpreter in a running process.

use std::sync::Arc;

use tison_binary::unwind::Cursor;
use tison_binary::{PythonBuild, Search};
use tison_runtimes::{NativeFrame, Python, Role};
use tison_symbolize::{Image, ImageKind};

use crate::machine::AddressSpace;
use crate::space::Mapping;

pub(crate) struct Interpreter {
    image: Arc<Image>,
    build: PythonBuild,
    /// The address of its eval function.
    eval: u64,
}

impl Interpreter {
    /// The one whose eval function is in `mapping`.
    pub fn find(mapping: &Mapping<Arc<Image>>, search: &Search) -> Option<Self> {
        let image = Some(&mapping.image).filter(|image| image.kind == ImageKind::File)?;
        let build = image.binary(search).ok()?.python()?;
        let eval = mapping.start.checked_add(build.eval[0].start.checked_sub(mapping.offset)?)?;
        mapping.contains(eval).then(|| Self {
            image: Arc::clone(image),
            build: build.clone(),
            eval,
        })
    }

    pub fn name(&self) -> String {
        self.image.short_name()
    }

    pub fn is_in(&self, space: &AddressSpace) -> bool {
        space.find(self.eval).is_some_and(|mapping| Arc::ptr_eq(&mapping.image, &self.image))
    }

    /// Its minor version, if its frames can be read.
    pub fn version(&self) -> Option<u8> {
        self.build.minor.filter(|minor| Python::VERSIONS.contains(minor))
    }

    /// The address of `_PyRuntime`.
    pub fn runtime(&self) -> u64 {
        self.eval.wrapping_add(self.build.runtime_distance)
    }

    pub fn frame_at(&self, cursor: &Cursor, space: &AddressSpace) -> NativeFrame {
        let address = cursor.instruction();
        let own = space.find(address).filter(|mapping| Arc::ptr_eq(&mapping.image, &self.image));
        let role = match own.map(|mapping| mapping.offset_of(address)) {
            Some(offset) if self.build.eval.iter().any(|part| part.contains(&offset)) => Role::Eval,
            Some(_) => Role::Interpreter,
            None => Role::Other,
        };
        NativeFrame { sp: cursor.sp(), role }
    }
}
