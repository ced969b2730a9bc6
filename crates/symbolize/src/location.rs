//! What gets symbolized: an offset in an image, or the mark of a stack without a root.

use std::sync::Arc;

use tison_profile::Privilege;

use crate::image::Image;

/// A place in code, independent of where it was loaded.
#[derive(Clone)]
pub enum RawLocation {
    /// An instruction.
    Code {
        /// `None` where nothing was mapped.
        image: Option<Arc<Image>>,
        /// In the image, or else the address itself.
        offset: u64,
        /// The mode that it ran in.
        privilege: Privilege,
        /// Whether the instruction is the call before the offset, and not the one at it.
        is_return: bool,
        /// When generated code was put there, if a jitdump file tells. Otherwise 0.
        load_time: u64,
    },
    /// The frame that stands for the missing root of a stack.
    Cut(Ending),
}

impl RawLocation {
    /// What was mapped there.
    pub fn image(&self) -> Option<&Arc<Image>> {
        match self {
            Self::Code { image, .. } => image.as_ref(),
            Self::Cut(_) => None,
        }
    }
}

/// How a stack that tison unwound ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// It is whole.
    #[default]
    Root,
    /// Unwinding could not go on.
    Truncated,
    /// It has more frames than a record holds.
    TooDeep,
}
