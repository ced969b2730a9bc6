//! What each file of a recording starts with.

use std::fs::File;
use std::io;

use tison_format::features::{self, Features};
use tison_format::trailer::Metadata;
use tison_format::{EventDesc, Header, Writer};

use super::output::Output;
use super::plan::{Copies, Plan};

/// The header's sections, and those that tell of this run of tison.
pub fn own_features(header: &Header) -> Features {
    let mut features = header.features.clone();
    features.set_string(features::VERSION, concat!("tison ", env!("CARGO_PKG_VERSION")));
    let arguments = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    features.set_command_line(&arguments.collect::<Vec<_>>());
    features
}

pub struct Preamble {
    pub events: Vec<EventDesc>,
    features: Features,
    metadata: Metadata,
    level: Option<i32>,
    is_stream: bool,
}

impl Preamble {
    /// The header's events are as the kernel has them.
    pub fn new(header: &Header, plan: &Plan, output: &Output) -> Self {
        let is_stream = output.is_stream();
        let features = own_features(header);
        let is_unwound =
            |event: &EventDesc| event.attr.has_stack_copies() && plan.copies != Copies::Kept;
        let unwound = (0..).zip(header.events()).filter(|(_, event)| is_unwound(event));
        let metadata = Metadata {
            unwound_events: unwound.map(|(index, _)| index).collect(),
            placement: output.destination.placement.clone(),
        };
        let as_written = |event: &EventDesc| match is_unwound(event) {
            true => EventDesc { attr: event.attr.unwound(), ..event.clone() },
            false => event.clone(),
        };
        let events = header.events().iter().map(as_written).collect();
        Self { events, features, metadata, level: plan.compression_level, is_stream }
    }

    pub fn write(&self, file: File) -> io::Result<Writer> {
        let start = if self.is_stream { Writer::stream } else { Writer::new };
        start(file, &self.events, self.features.clone(), &self.metadata, self.level)
    }
}
