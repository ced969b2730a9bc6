//! From batches of records to a finished file.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tison_capture::{Batches, Drain};
use tison_format::trailer::Metadata;
use tison_format::{EventDesc, Header, Writer, features};
use tison_profile::Quality;
use tison_replay::{LiveMemory, StackCopies, Transcript};

use super::output::Output;
use super::plan::{Copies, Plan};

/// What a killed recorder loses, beside the records that are still on their way.
const FLUSH_INTERVAL: Duration = Duration::from_millis(300);
const FLUSH_BYTES: usize = 4 << 20;

/// What went into the output.
pub struct Written {
    pub quality: Quality,
    pub size: u64,
    pub was_memory_refused: bool,
    /// `None` for a stream, which carries no names.
    pub unnamed_samples: Option<u64>,
}

/// The processes being recorded.
struct Running;

impl LiveMemory for Running {
    fn now(&self) -> u64 {
        tison_capture::now()
    }

    fn read(&self, tid: i32, addresses: &[u64], out: &mut [u8]) -> std::io::Result<usize> {
        tison_capture::read_memory(tid, addresses, out)
    }
}

/// Writes the start of a recording. The header's events are as the kernel has them.
pub fn begin(output: &Output, header: &Header, plan: &Plan) -> Result<Writer> {
    let (events, level) = (header.events(), plan.compression_level);
    let mut features = header.features.clone();
    features.set_string(features::VERSION, concat!("tison ", env!("CARGO_PKG_VERSION")));
    let arguments = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    features.set_command_line(&arguments.collect::<Vec<_>>());
    let is_unwound =
        |event: &EventDesc| event.attr.has_stack_copies() && plan.copies != Copies::Kept;
    let unwound = (0..).zip(events).filter(|(_, event)| is_unwound(event));
    let metadata = Metadata { unwound_events: unwound.map(|(index, _)| index).collect() };
    let as_written = |event: &EventDesc| match is_unwound(event) {
        true => EventDesc { attr: event.attr.unwound(), ..event.clone() },
        false => event.clone(),
    };
    let events: Vec<_> = events.iter().map(as_written).collect();
    let writer = if output.is_stream() {
        Writer::stream(output.file()?, &events, features, level)
    } else {
        Writer::new(output.file()?, &events, features, &metadata, level)
    };
    writer.map_err(|error| anyhow!("cannot write to {}: {error}", output.path().display()))
}

/// Writes `batches` until they end. If a write fails, sampling stops and the file stays readable.
pub fn copy(
    header: &Header,
    batches: Batches,
    copies: Copies,
    writer: &mut Writer,
    drain: &Drain,
) -> Result<Transcript> {
    let (mut flushed, mut result) = (Instant::now(), Ok(()));
    let copies = match copies {
        Copies::Extended => StackCopies::Unwind(Some(&Running)),
        Copies::Unwound => StackCopies::Unwind(None),
        Copies::Kept => StackCopies::Keep,
    };
    let transcript = tison_replay::transcribe(header, batches, copies, |records| {
        if result.is_err() {
            return;
        }
        writer.push(records);
        if flushed.elapsed() >= FLUSH_INTERVAL || writer.pending() >= FLUSH_BYTES {
            flushed = Instant::now();
            result = writer.flush().inspect_err(|_| drain.stop());
        }
    });
    result.and_then(|()| writer.flush())?;
    Ok(transcript?)
}

/// Names the addresses, and closes the file.
pub fn finish(mut writer: Writer, transcript: Transcript, output: &Output) -> Result<Written> {
    let (quality, was_memory_refused) = (transcript.quality.clone(), transcript.was_memory_refused);
    if output.is_stream() {
        return Ok(Written {
            quality,
            size: writer.size(),
            was_memory_refused,
            unnamed_samples: None,
        });
    }
    if let Some((first, last)) = transcript.time_range {
        writer
            .features_mut()
            .set(features::SAMPLE_TIME, [first, last].map(u64::to_le_bytes).concat());
    }
    let named = transcript.name();
    if !named.build_id_table.is_empty() {
        writer.features_mut().set(features::BUILD_ID, named.build_id_table);
    }
    let size = writer.finish(&named.trailer)?;
    Ok(Written { quality, size, was_memory_refused, unnamed_samples: Some(named.unnamed_samples) })
}
