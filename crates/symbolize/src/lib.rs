//! Modules and addresses to functions, lines and code.
//!
//! [`Images`] makes an [`Image`] of each thing that gets mapped, and finds its files. A [`Site`] is
//! an offset in an image. A [`Namer`] turns sites into a profile's locations, with symbols from the
//! recording's trailer or from this machine. [`HotCode`] packs the code of the hottest functions.

mod code;
mod host;
mod hot;
mod image;
mod lock;
mod names;
mod options;
mod site;
mod text;

pub use code::{SourceFile, bodies, pack, packed_store};
pub use host::kernel_build_id;
pub use hot::{Carried, Carrying, HotCode, pack_hottest};
pub use image::{Image, ImageKind, Images, Jit, KERNEL};
pub use lock::lock;
pub use names::{
    AWAITED, BackgroundNamer, HeadStart, KeptFiles, KernelText, NameCache, Namer, Spot,
    find_code_by_build_id, in_own_pool,
};
pub use options::Options;
pub use site::{Ending, Site};
