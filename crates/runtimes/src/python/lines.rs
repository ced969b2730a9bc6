//! The tables that lead from bytecode to source lines.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    /// `co_lnotab`: pairs of steps to the next offset and its line.
    Increments,
    /// The `co_linetable` of 3.10: pairs of a length and a step to its line.
    Ranges,
    /// That of later versions, which has columns too.
    Locations,
}

/// Runs of bytecode, each as its end in bytes and its line, or 0 for none.
#[derive(Default)]
pub(super) struct Lines(Vec<(u32, u32)>);

impl Lines {
    pub fn decode(encoding: Encoding, table: &[u8], first_line: i32) -> Self {
        let mut lines = Self::default();
        let mut line = first_line;
        if encoding == Encoding::Locations {
            // Only the first byte of an entry has its top bit set.
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                let step = match entry[0] >> 3 & 15 {
                    0..=9 => Some(0),
                    form @ 10..=12 => Some(i32::from(form) - 10),
                    13 | 14 => Some(signed_varint(&entry[1..])),
                    _ => None,
                };
                line = line.wrapping_add(step.unwrap_or(0));
                lines.add(2 * (u32::from(entry[0] & 7) + 1), step.map_or(0, |_| line));
            }
            return lines;
        }
        for &[length, step] in table.as_chunks().0 {
            let next = line.wrapping_add(step.cast_signed().into());
            match encoding {
                Encoding::Increments => {
                    lines.add(length.into(), std::mem::replace(&mut line, next))
                }
                _ if step.cast_signed() == i8::MIN => lines.add(length.into(), 0),
                _ => {
                    line = next;
                    lines.add(length.into(), line);
                }
            }
        }
        if encoding == Encoding::Increments {
            lines.add(u32::MAX, line);
        }
        lines
    }

    fn add(&mut self, length: u32, line: i32) {
        let end = self.0.last().map_or(0, |run| run.0).saturating_add(length);
        let line = line.try_into().unwrap_or(0);
        self.0.pop_if(|run| run.1 == line);
        self.0.push((end, line));
    }

    pub fn at(&self, offset: u64) -> u32 {
        self.0.get(self.0.partition_point(|run| u64::from(run.0) <= offset)).map_or(0, |run| run.1)
    }

    pub fn size(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

/// Groups of six bits, the lowest first, with the sign in the lowest bit.
fn signed_varint(bytes: &[u8]) -> i32 {
    let length = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let value =
        bytes[..length].iter().rfold(0, |value: u32, byte| value << 6 | u32::from(byte & 63));
    let size = (value >> 1).cast_signed();
    if value & 1 == 1 { -size } else { size }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(encoding: Encoding, table: &[u8]) -> Vec<u32> {
        let lines = Lines::decode(encoding, table, 10);
        (0..5).map(|instruction| lines.at(2 * instruction)).collect()
    }

    #[test]
    fn each_encoding_steps_forwards_and_backwards() {
        let increments = [0, 1, 2, 127, 0, 3, 4, 0xfe];
        assert_eq!(lines(Encoding::Increments, &increments), [11, 141, 141, 139, 139]);
        assert_eq!(lines(Encoding::Ranges, &[2, 1, 2, 0x80, 4, 0xff]), [11, 0, 10, 10, 0]);
        let locations = [0xd8, 4, 9, 0xf8, 0xe9, 0x48, 3, 0xf0, 5, 0, 1, 2];
        assert_eq!(lines(Encoding::Locations, &locations), [11, 0, 111, 111, 109]);
    }
}
