//! Records to samples: ordering, process state, unwinding, sums and streams.
//!
//! One pipeline serves every command. A serial sequencer orders the records and tags each sample
//! with a snapshot of its address space. Workers unwind. Their results are collected in order, so
//! nothing depends on how many there are. [`profile`] sums the samples, [`stream`] shows each in
//! turn, [`transcribe`] turns a live kernel's records into those of a file, and [`Live`] sums them.

mod aggregate;
mod arrivals;
mod chain;
mod core_types;
mod decode;
mod live;
mod lookout;
mod machine;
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
mod synthesis;
mod trace;
mod transcribe;
mod transcript;
mod unsampled;
mod unwind;

pub use aggregate::{profile, profile_among_many};
pub use core_types::core_types;
pub use decode::Place;
pub use live::{Live, LiveOptions, Snapshot, Window};
pub use options::{Options, Outcome, Slicing};
pub use prefault::TouchPages;
pub use quality::{quality_of_section, quality_section, stored_quality};
pub use stream::{Entry, SampleEntry, Streamed, Wanted, stream};
pub use synthesis::{Made, Period, Synthesis, trace_event};
pub use tison_binary::Search;
pub use tison_pt::{Branch, BranchKind};
pub use tison_symbolize::{
    Carried, Carrying, HotCode, KeptFiles, NameCache, SourceFile, bodies, kernel_build_id, pack,
    pack_hottest, packed_store,
};
pub use trace::TraceEntry;
pub use transcribe::{Next, Sink, StackCopies, transcribe};
pub use transcript::{Named, Naming, Transcript};
pub use unsampled::accounted_event;

/// See [`tison_symbolize::find_code_by_build_id`].
pub fn find_code_by_build_id(code: &mut tison_profile::Code, options: &Options) {
    tison_symbolize::find_code_by_build_id(code, &options.for_symbols());
}
