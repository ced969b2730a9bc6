//! Records to samples: ordering, process state, unwinding, then names.
//!
//! One pipeline serves every command. A serial sequencer orders the records and tags each sample
//! with a snapshot of its address space. Workers unwind. Their results are collected in order, so
//! nothing depends on how many there are. [`profile`] sums the samples, [`stream`] shows each in
//! turn, [`transcribe`] turns a live kernel's records into those of a file, and [`Live`] sums them.

mod aggregate;
mod arrivals;
mod chain;
mod code;
mod core_types;
mod decode;
mod host;
mod image;
mod live;
mod lock;
mod lookout;
mod machine;
mod names;
mod options;
mod order;
mod pipeline;
mod prefault;
mod quality;
mod recap;
mod sequence;
mod skid;
mod space;
mod stream;
mod text;
mod trace;
mod transcribe;
mod transcript;
mod unsampled;
mod unwind;

pub use aggregate::{Slicing, profile, profile_among_many};
pub use code::{Carried, Carrying, HotCode, SourceFile, bodies, pack, pack_hottest, packed_store};
pub use core_types::core_types;
pub use host::kernel_build_id;
pub use live::{Live, LiveOptions, Snapshot, Window};
pub use names::{KeptFiles, NameCache, find_code_by_build_id};
pub use options::{Options, Outcome};
pub use prefault::TouchPages;
pub use quality::{quality_of_section, quality_section, stored_quality};
pub use stream::{Entry, Place, SampleEntry, Wanted, stream};
pub use tison_binary::Search;
pub use tison_pt::{Branch, BranchKind};
pub use trace::{Made, Period, Streamed, Synthesis, TraceEntry, trace_event};
pub use transcribe::{Next, Sink, StackCopies, transcribe};
pub use transcript::{Named, Naming, Transcript};
