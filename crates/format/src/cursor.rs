//! Bounds-checked reading of unaligned integers in the writer's byte order.

use crate::Malformed;

const SHORT: Malformed = Malformed("a record or section is shorter than its fields");

/// The byte order of the machine that wrote a recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ByteOrder {
    /// x86, Arm and RISC-V, and all that tison writes.
    #[default]
    Little,
    /// s390, and some PowerPC and MIPS.
    Big,
}

impl ByteOrder {
    #[inline]
    fn word(self, bytes: [u8; 8]) -> u64 {
        match self {
            Self::Little => u64::from_le_bytes(bytes),
            Self::Big => u64::from_be_bytes(bytes),
        }
    }

    /// A C bit field of a 64-bit word. Big-endian compilers lay these out from the top.
    pub(crate) fn bit_field(self, word: u64, start: u32, width: u32) -> u64 {
        let shift = if self == Self::Little { start } else { 64 - start - width };
        word >> shift & ((1 << width) - 1)
    }
}

/// An array of 64-bit words, decoded as it is read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    pub(crate) order: ByteOrder,
}

impl<'a> Words<'a> {
    /// The number of words.
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there is no word.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The word at `index`.
    pub(crate) fn get(&self, index: usize) -> Option<u64> {
        self.words.get(index).map(|&word| self.order.word(word))
    }

    /// Every word, in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + use<'a> {
        let order = self.order;
        self.words.iter().map(move |&word| order.word(word))
    }
}

/// A reader of the fields of a record or a section, for layouts that this crate does not decode.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    pub(crate) order: ByteOrder,
}

impl<'a> Cursor<'a> {
    /// Starts at the first of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], order: ByteOrder) -> Self {
        Self { rest: bytes, order }
    }

    /// The bytes not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// The next `length` bytes.
    #[inline]
    pub fn take(&mut self, length: u64) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(length).map_err(|_| SHORT)?;
        let (head, rest) = self.rest.split_at_checked(length).ok_or(SHORT)?;
        self.rest = rest;
        Ok(head)
    }

    /// The next `N` bytes, least significant first.
    #[inline(always)]
    fn integer<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.rest.split_first_chunk::<N>().ok_or(SHORT)?;
        self.rest = rest;
        let mut bytes = *head;
        if self.order == ByteOrder::Big {
            bytes.reverse();
        }
        Ok(bytes)
    }

    /// The next 16 bits.
    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.integer().map(u16::from_le_bytes)
    }

    /// The next 32 bits.
    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.integer().map(u32::from_le_bytes)
    }

    /// The next 32 bits, signed.
    #[inline]
    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.integer().map(i32::from_le_bytes)
    }

    /// The next 64 bits.
    #[inline(always)]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.integer().map(u64::from_le_bytes)
    }

    #[inline(always)]
    pub(crate) fn u64_if(&mut self, present: bool) -> Result<Option<u64>, Malformed> {
        if present { self.u64().map(Some) } else { Ok(None) }
    }

    /// The next `count` words.
    #[inline]
    pub fn words(&mut self, count: u64) -> Result<Words<'a>, Malformed> {
        let bytes = self.take(count.checked_mul(8).ok_or(SHORT)?)?;
        Ok(Words { words: bytes.as_chunks().0, order: self.order })
    }

    /// The bytes up to the next zero, which is passed over, or else to the end.
    pub fn terminated(&mut self) -> &'a [u8] {
        let text = until_nul(self.rest);
        self.rest = self.rest.get(text.len() + 1..).unwrap_or_default();
        text
    }

    /// A string in a feature section: a length, then that many bytes, padded with zeros.
    pub fn string(&mut self) -> Result<String, Malformed> {
        let length = self.u32()?;
        Ok(String::from_utf8_lossy(until_nul(self.take(length.into())?)).into_owned())
    }

    /// A count, then that many items. Each must take up bytes, which bounds a false count.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        (0..self.u32()?).map(|_| item(self)).collect()
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
