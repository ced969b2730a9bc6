//! From batches of records to a finished file.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tison_capture::{Batches, Drain};
use tison_format::trailer::Metadata;
use tison_format::{EventDesc, Header, Writer, features};
use tison_profile::Quality;
use tison_replay::Transcript;

use super::output::Output;

/// What a killed recorder loses, beside the records that are still on their way.
const FLUSH_INTERVAL: Duration = Duration::from_millis(300);
const FLUSH_BYTES: usize = 4 << 20;

/// What went into the output.
pub struct Written {
    pub quality: Quality,
    pub size: u64,
    /// `None` for a stream, which carries no names.
    pub unnamed_samples: Option<u64>,
}

/// Writes the start of a recording of `events`, which are as the kernel has them.
pub fn begin(output: &Output, events: &[EventDesc], level: Option<i32>) -> Result<Writer> {
    let mut features = tison_capture::machine_features();
    features.set_string(features::VERSION, concat!("tison ", env!("CARGO_PKG_VERSION")));
    let arguments = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    features.set_command_line(&arguments.collect::<Vec<_>>());
    let unwound = (0..).zip(events).filter(|(_, event)| event.attr.has_stack_copies());
    let metadata = Metadata { unwound_events: unwound.map(|(index, _)| index).collect() };
    let as_written = |event: &EventDesc| EventDesc { attr: event.attr.unwound(), ..event.clone() };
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
    writer: &mut Writer,
    drain: &Drain,
) -> Result<Transcript> {
    let (mut flushed, mut result) = (Instant::now(), Ok(()));
    let transcript = tison_replay::transcribe(header, batches, |records| {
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
    let quality = transcript.quality.clone();
    if output.is_stream() {
        return Ok(Written { quality, size: writer.size(), unnamed_samples: None });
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
    Ok(Written { quality, size, unnamed_samples: Some(named.unnamed_samples) })
}
