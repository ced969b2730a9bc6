//! Making recordings without the crate's own writer.

use tison_format::{Attr, AttrFlags, ByteOrder, Error, Reader, Record, SampleType, kind};

/// Bytes, with integers in a chosen order.
#[derive(Clone, Default)]
pub struct Out(pub Vec<u8>, pub ByteOrder);

impl Out {
    pub fn int(mut self, size: usize, value: u64) -> Self {
        match self.1 {
            ByteOrder::Little => self.0.extend(&value.to_le_bytes()[..size]),
            ByteOrder::Big => self.0.extend(&value.to_be_bytes()[8 - size..]),
        }
        self
    }

    pub fn words(self, words: &[u64]) -> Self {
        words.iter().fold(self, |out, &word| out.int(8, word))
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    pub fn record(self, kind: u32, body: &[u8]) -> Self {
        self.int(4, kind.into()).int(2, 0).int(2, 8 + body.len() as u64).bytes(body)
    }

    /// A whole file, with one event whose id is 7. `data_size` is what its header states.
    pub fn file(
        self,
        attr: &[u8],
        data: &[u8],
        data_size: usize,
        features: &[(u8, &[u8])],
    ) -> Vec<u8> {
        let entry = attr.len() as u64 + 16;
        let bitmap = features.iter().map(|(feature, _)| 1 << feature).sum();
        let magic = u64::from_le_bytes(*b"PERFILE2");
        let header =
            [magic, 104, entry, 112, entry, 112 + entry, data_size as u64, 0, 0, bitmap, 0, 0, 0];
        let mut out = self.words(&header).words(&[7]).bytes(attr).words(&[104, 8]).bytes(data);
        let mut offset = out.0.len() + 16 * features.len();
        for (_, section) in features {
            out = out.words(&[offset as u64, section.len() as u64]);
            offset += section.len();
        }
        features.iter().fold(out, |out, (_, section)| out.bytes(section)).0
    }
}

pub fn little() -> Out {
    Out::default()
}

pub fn words(words: &[u64]) -> Vec<u8> {
    little().words(words).0
}

/// An event whose samples are an id and an address.
pub fn attr() -> Attr {
    let sample_type = SampleType::IDENTIFIER | SampleType::IP;
    Attr { sample_type, flags: AttrFlags::EXCLUDE_GUEST, ..Attr::default() }
}

/// Samples of 24 bytes each.
pub fn samples(id: u64, addresses: impl IntoIterator<Item = u64>) -> Vec<u8> {
    addresses.into_iter().fold(little(), |out, ip| out.record(kind::SAMPLE, &words(&[id, ip]))).0
}

/// The start of a pipe, with one event whose id is 7.
pub fn pipe(attr: &Attr) -> Out {
    little()
        .bytes(b"PERFILE2")
        .words(&[16])
        .record(kind::ATTR, &[attr.to_bytes(64), words(&[7])].concat())
}

/// The address of each sample, and the error that ended the reading.
pub fn addresses(reader: Reader) -> (Vec<u64>, Option<Error>) {
    let header = reader.header().clone();
    let mut found = Vec::new();
    for record in reader {
        match record {
            Ok(record) => {
                if let Ok(Record::Sample(sample)) = header.decode(&record) {
                    found.push(sample.ip);
                }
            }
            Err(error) => return (found, Some(error)),
        }
    }
    (found, None)
}

/// The address of each sample of a recording that must be sound.
pub fn sound_addresses(reader: Reader) -> Vec<u64> {
    let (found, error) = addresses(reader);
    assert!(error.is_none(), "{error:?}");
    found
}

pub fn open(bytes: Vec<u8>) -> Reader {
    Reader::from_bytes(bytes).unwrap()
}
