//! Completing a [`Header`] from the records that stand in for its sections, as in a pipe.

use foldhash::HashMap;

use crate::cursor::Cursor;
use crate::preamble::{MOST_EVENTS, event};
use crate::{
    Attr, EventDesc, Form, Header, Malformed, PtInfo, RawRecord, Tracepoints, features, kind,
    simpleperf,
};

#[derive(Default)]
pub(crate) struct Describer {
    /// Names by config, from the `EVENT_TYPE` records of perf before 3.11.
    old_names: HashMap<u64, String>,
    /// The pieces so far of a record that simpleperf split.
    pieces: Vec<u8>,
}

impl Describer {
    /// Takes in what `record` says about the recording, if anything.
    pub fn absorb(&mut self, header: &mut Header, record: &RawRecord) -> Result<(), Malformed> {
        const UPDATE_NAME: u64 = 2;
        let mut body = Cursor::new(record.body(), header.order);
        let text = |body: &mut Cursor| String::from_utf8_lossy(body.terminated()).into_owned();
        match record.kind {
            kind::ATTR if header.form == Form::Pipe => {
                if let Some(event) = new_event(header, record)? {
                    header.add_event(event);
                }
            }
            kind::FEATURE => {
                if let Ok(feature) = u8::try_from(body.u64()?) {
                    let section = record.bytes.slice_ref(body.rest());
                    header.features.sections.entry(feature).or_insert(section);
                }
            }
            kind::TRACING_DATA | simpleperf::TRACING_DATA => {
                let _size = body.u32()?;
                // Newer perfs pad the record itself to 16 bytes. The data never starts with a zero.
                let data = body.rest().strip_prefix(&[0; 4]).unwrap_or(body.rest());
                header.features.set(features::TRACING_DATA, record.bytes.slice_ref(data));
            }
            kind::EVENT_UPDATE => {
                let update = body.u64()?;
                let id = body.u64()?;
                if let (UPDATE_NAME, Some(index)) = (update, header.event_with_id(id)) {
                    header.events[index].name = text(&mut body);
                }
            }
            // The samples are of use even if this is malformed.
            kind::AUXTRACE_INFO => {
                header.trace = PtInfo::parse(record, header.order).ok().flatten()
            }
            kind::EVENT_TYPE => _ = self.old_names.insert(body.u64()?, text(&mut body)),
            simpleperf::EVENT_ID => {
                for _ in 0..body.u64()? {
                    header.add_id(body.u64()? as usize, body.u64()?);
                }
            }
            simpleperf::SPLIT => self.pieces.extend_from_slice(body.rest()),
            simpleperf::SPLIT_END => {
                let mut joined = std::mem::take(&mut self.pieces).into();
                if let Some(whole) =
                    RawRecord::split_from(&mut joined, header.order, record.offset)?
                {
                    self.absorb(header, &whole)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives every event a name: the recorder's if there is one, else one derived from the attr.
    pub fn name_events(self, header: &mut Header) {
        for (position, desc) in header.features.event_descs().into_iter().enumerate() {
            let index = desc.ids.first().map_or(Some(position), |&id| header.event_with_id(id));
            let event = index.and_then(|index| header.events.get_mut(index));
            if let Some(event) = event.filter(|event| event.name.is_empty()) {
                event.name = desc.name;
            }
        }
        if header.events.iter().all(|event| !event.name.is_empty()) {
            return;
        }
        let tracepoints = Tracepoints::from_header(header);
        for event in header.events.iter_mut().filter(|event| event.name.is_empty()) {
            // Only a tracepoint's config is enough to tell it from other events.
            let old = self.old_names.get(&event.attr.config).map(String::as_str);
            let old = old.filter(|_| event.attr.kind == Attr::TYPE_TRACEPOINT);
            let name = tracepoints.name(&event.attr).or(old);
            event.name = name.map_or_else(|| event.attr.generic_name(), str::to_owned);
        }
    }
}

/// The event of an `ATTR` record, unless the header has it already: old perfs repeat themselves.
pub(crate) fn new_event(
    header: &Header,
    record: &RawRecord,
) -> Result<Option<EventDesc>, Malformed> {
    const FIRST_ATTR_SIZE: u64 = 64;
    if header.events.len() as u64 >= MOST_EVENTS {
        return Err(Malformed("there are too many events"));
    }
    let mut body = Cursor::new(record.body(), header.order);
    let mut start = body;
    let _type = start.u32()?;
    let stated = start.u32()?;
    let size = u64::from(stated).max(FIRST_ATTR_SIZE).min(body.rest().len() as u64);
    let attr = Attr::parse(body.take(size)?, header.order)?;
    let event = event(attr, body.rest(), header.order);
    let known = event.ids.first().and_then(|&id| header.event_with_id(id));
    let known = known.map(|index| &header.events[index]);
    let is_repeated = known.is_some_and(|known| known.attr == event.attr && known.ids == event.ids);
    Ok((!is_repeated).then_some(event))
}
