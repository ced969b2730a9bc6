//! Building a [`Header`] from a file's sections.

use bytes::Bytes;

use crate::cursor::{ByteOrder, Cursor};
use crate::source::Store;
use crate::trailer::{FOOTER_SIZE, Metadata, Trailer, decompress};
use crate::{Attr, Error, EventDesc, Form, Header, Malformed, features};

pub(crate) const MAGIC: &[u8; 8] = b"PERFILE2";
pub(crate) const PIPE_HEADER_SIZE: u64 = 16;
pub(crate) const FILE_HEADER_SIZE: u64 = 104;
/// An offset and a size.
pub(crate) const SECTION_SIZE: u64 = 16;
pub(crate) const MOST_EVENTS: u64 = 65_536;
const CUT_HEADER: Malformed = Malformed("the file ends inside its header");

/// The byte order and the form that the first 16 bytes announce.
pub(crate) fn identify(start: &[u8]) -> Result<Header, Error> {
    let order = match start.first_chunk() {
        None if start.is_empty() => return Err(Error::Empty),
        Some(MAGIC | b"PERFFILE") => ByteOrder::Little,
        Some(b"2ELIFREP") => ByteOrder::Big,
        _ => return Err(Error::NotRecording),
    };
    let size = Cursor::new(&start[8..], order).u64().map_err(|_| CUT_HEADER.at(8))?;
    let mut header = Header::default();
    header.order = order;
    header.has_old_magic = start.starts_with(b"PERFFILE");
    header.features.order = order;
    header.form = if size == PIPE_HEADER_SIZE { Form::Pipe } else { Form::File };
    Ok(header)
}

struct FileHeader {
    attr_entry_size: u64,
    attrs: (u64, u64),
    data: (u64, u64),
    features: Vec<u8>,
}

impl FileHeader {
    fn parse(bytes: &[u8], order: ByteOrder) -> Result<Self, Malformed> {
        let mut cursor = Cursor::new(bytes, order);
        let _magic = cursor.u64()?;
        let size = cursor.u64()?;
        let attr_entry_size = cursor.u64()?;
        let mut section = || Ok((cursor.u64()?, cursor.u64()?));
        let attrs = section()?;
        let data = section()?;
        let _event_types = section()?;
        // The oldest files end their header here.
        let mut bitmap: Vec<u64> =
            cursor.words(if size < FILE_HEADER_SIZE { 0 } else { 4 })?.iter().collect();
        // The bitmap is in longs, which a 32-bit big-endian machine orders differently.
        let host_name = 1 << features::HOSTNAME;
        if order == ByteOrder::Big && bitmap.first().is_some_and(|word| word & host_name == 0) {
            let rotated = bitmap.iter().map(|word| word.rotate_left(32));
            if bitmap[0].rotate_left(32) & host_name != 0 {
                bitmap = rotated.collect();
            }
        }
        let is_set = |&bit: &u8| {
            bitmap.get(usize::from(bit / 64)).is_some_and(|word| word >> (bit % 64) & 1 != 0)
        };
        Ok(Self { attr_entry_size, attrs, data, features: (0..=255).filter(is_set).collect() })
    }
}

/// Fills `header` from a file. Damage that lies after the data is returned, not raised, so that
/// the records can be read first.
pub(crate) fn read_sections(header: &mut Header, store: &Store) -> Result<Option<Error>, Error> {
    let start = store.get(0, store.len().min(FILE_HEADER_SIZE))?.unwrap_or_default();
    let file = FileHeader::parse(&start, header.order).map_err(|_| CUT_HEADER.at(store.len()))?;
    header.data = file.data;
    read_attrs(header, store, &file)?;

    let attrs_end = file.attrs.0 + file.attrs.1;
    if let Some(gap) = store.get(attrs_end, file.data.0.saturating_sub(attrs_end))? {
        header.metadata = Metadata::parse(&gap, attrs_end)?;
    }
    // perf leaves the size at 0 until the end. tison keeps it current, and sets the bits last.
    header.is_unfinished = match header.metadata {
        Some(_) => file.features.is_empty(),
        None => file.data.1 == 0 && !starts_with_features(store, &file, header.order)?,
    };
    if header.is_unfinished {
        return Ok(None);
    }
    let rest = read_features(header, store, &file).and_then(|()| read_trailer(header, store));
    Ok(rest.err())
}

/// Whether the table of feature sections stands in place of the data, as in a finished recording
/// without records. Its first entry then points just past it.
fn starts_with_features(store: &Store, file: &FileHeader, order: ByteOrder) -> Result<bool, Error> {
    let entry = store.get(file.data.0, SECTION_SIZE)?.unwrap_or_default();
    let table_end = file.data.0.saturating_add(file.features.len() as u64 * SECTION_SIZE);
    Ok(parse_section(&entry, order).is_ok_and(|(offset, _)| offset == table_end))
}

fn section(store: &Store, (offset, size): (u64, u64), what: &'static str) -> Result<Bytes, Error> {
    store.get(offset, size)?.ok_or(Malformed(what).at(offset.min(store.len())))
}

fn read_attrs(header: &mut Header, store: &Store, file: &FileHeader) -> Result<(), Error> {
    let size = file.attr_entry_size;
    if size <= SECTION_SIZE || file.attrs.1 / size > MOST_EVENTS {
        return Err(Malformed("the header's table of events has an impossible size").at(16));
    }
    let table = section(store, file.attrs, "the table of events lies past the end of the file")?;
    // Sections may overlap in a hostile file, so their sum is bounded too.
    let mut unclaimed = store.len();
    for entry in table.chunks_exact(size as usize) {
        let at_table = |error: Malformed| error.at(file.attrs.0);
        let (attr, ids) = entry.split_at(entry.len() - SECTION_SIZE as usize);
        let attr = Attr::parse(attr, header.order).map_err(at_table)?;
        let place = parse_section(ids, header.order).map_err(at_table)?;
        let ids = section(store, place, "an event's ids lie past the end of the file")?;
        unclaimed = unclaimed.checked_sub(place.1).ok_or(at_table(Malformed("ids overlap")))?;
        header.add_event(event(attr, &ids, header.order));
    }
    Ok(())
}

fn parse_section(bytes: &[u8], order: ByteOrder) -> Result<(u64, u64), Malformed> {
    let mut cursor = Cursor::new(bytes, order);
    Ok((cursor.u64()?, cursor.u64()?))
}

pub(crate) fn event(attr: Attr, ids: &[u8], order: ByteOrder) -> EventDesc {
    let ids = Cursor::new(ids, order).words(ids.len() as u64 / 8).unwrap_or_default();
    EventDesc { name: String::new(), attr, ids: ids.iter().collect() }
}

fn read_features(header: &mut Header, store: &Store, file: &FileHeader) -> Result<(), Error> {
    const CUT: &str = "the file ends before its last section; it was cut short";
    let start = file.data.0.saturating_add(file.data.1);
    let table = section(store, (start, file.features.len() as u64 * SECTION_SIZE), CUT)?;
    for (&feature, entry) in file.features.iter().zip(table.chunks_exact(SECTION_SIZE as usize)) {
        let place = parse_section(entry, header.order).map_err(|error| error.at(start))?;
        header.features.set(feature, section(store, place, CUT)?);
    }
    Ok(())
}

fn read_trailer(header: &mut Header, store: &Store) -> Result<(), Error> {
    if header.metadata.is_none() {
        return Ok(());
    }
    let end = store.len().saturating_sub(FOOTER_SIZE);
    let footer = store.get(end, FOOTER_SIZE)?.unwrap_or_default();
    let length = Trailer::length_from_footer(&footer).filter(|&length| length <= end);
    let length = length.ok_or(Malformed("the names at the end of the file are cut off").at(end))?;
    let start = end - length;
    let trailer = decompress(&store.get(start, length)?.unwrap_or_default());
    let damaged = Malformed("the names at the end of the file cannot be decoded");
    header.trailer = Some(trailer.ok_or(damaged.at(start))?);
    Ok(())
}
