//! The records of the AUX area, through which hardware hands over instruction traces.

use bytes::{BufMut, Bytes};

use crate::cursor::{ByteOrder, Cursor};
use crate::raw::frame;
use crate::{Malformed, RawRecord, kind};

/// `AUXTRACE`: a piece of the trace of one CPU or one thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuxTrace {
    /// Where it starts in its ring, counted from the first byte that the ring ever held.
    pub offset: u64,
    /// The time stamp counter when it was copied out.
    pub reference: u64,
    /// The number of its ring.
    pub ring: u32,
    /// The thread, or -1.
    pub tid: i32,
    /// The CPU, or -1 when each thread has a ring.
    pub cpu: i32,
    /// The trace. In a file, zeros pad it to whole words.
    pub data: Bytes,
}

impl AuxTrace {
    /// The size of the record without its data.
    pub(crate) const SIZE: u64 = 48;

    /// Decodes an `AUXTRACE` record, without copying its data.
    pub fn parse(record: &RawRecord, order: ByteOrder) -> Result<Self, Malformed> {
        let mut cursor = Cursor::new(record.body(), order);
        let size = cursor.u64()?;
        let offset = cursor.u64()?;
        let reference = cursor.u64()?;
        let ring = cursor.u32()?;
        let tid = cursor.i32()?;
        let cpu = cursor.i32()?;
        let fields = (cursor.rest().len() as u64).checked_sub(size);
        cursor.take(fields.ok_or(Malformed("a trace is shorter than its record says"))?)?;
        Ok(Self { offset, reference, ring, tid, cpu, data: record.bytes.slice_ref(cursor.rest()) })
    }

    /// Appends the record and its data to `out`.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let padded = self.data.len().next_multiple_of(8);
        frame(kind::AUXTRACE, 0, out, |out| {
            [padded as u64, self.offset, self.reference].iter().for_each(|&it| out.put_u64_le(it));
            [self.ring as i32, self.tid, self.cpu, 0].iter().for_each(|&it| out.put_i32_le(it));
        });
        out.put_slice(&self.data);
        out.put_bytes(0, padded - self.data.len());
    }
}

/// `AUX`: the kernel's notice that a ring has new data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Aux {
    /// Where it starts, counted as [`AuxTrace::offset`] is.
    pub offset: u64,
    /// How many bytes.
    pub size: u64,
    /// `PERF_AUX_FLAG_*`.
    pub flags: u64,
}

impl Aux {
    /// The ring was full, so what followed this data is lost.
    pub const TRUNCATED: u64 = 1;
    /// The data has holes.
    pub const PARTIAL: u64 = 4;

    /// Decodes an `AUX` record.
    pub fn parse(record: &RawRecord, order: ByteOrder) -> Result<Self, Malformed> {
        let mut cursor = Cursor::new(record.body(), order);
        Ok(Self { offset: cursor.u64()?, size: cursor.u64()?, flags: cursor.u64()? })
    }
}

/// `ITRACE_START`: the thread that runs when a trace begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TraceStart {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
}

impl TraceStart {
    /// Decodes an `ITRACE_START` record.
    pub fn parse(record: &RawRecord, order: ByteOrder) -> Result<Self, Malformed> {
        let mut cursor = Cursor::new(record.body(), order);
        Ok(Self { pid: cursor.i32()?, tid: cursor.i32()? })
    }
}

/// `TIME_CONV`: how the time stamp counter relates to the times of records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeConversion {
    /// The power of two that divides the product of the counter and the multiplier.
    pub shift: u64,
    /// What the counter is multiplied by.
    pub multiplier: u64,
    /// The time at which the counter was zero.
    pub zero: u64,
}

impl TimeConversion {
    fn read(cursor: &mut Cursor) -> Result<Self, Malformed> {
        Ok(Self { shift: cursor.u64()?, multiplier: cursor.u64()?, zero: cursor.u64()? })
    }

    /// Appends the record to `out`, in its longer form.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let cycles = 0;
        let mask = 0;
        let has_zero = 1;
        let fields = [self.shift, self.multiplier, self.zero, cycles, mask, has_zero];
        frame(kind::TIME_CONV, 0, out, |out| fields.iter().for_each(|&it| out.put_u64_le(it)));
    }

    /// The time in nanoseconds at which the counter read `counter`.
    #[inline]
    pub fn time(&self, counter: u64) -> u64 {
        let scaled = (u128::from(counter) * u128::from(self.multiplier)) >> self.shift.min(64);
        self.zero.wrapping_add(scaled as u64)
    }
}

/// `AUXTRACE_INFO` for Intel PT. Fields that an older recorder did not write are zero.
///
/// Each `_bit` or `_bits` is a mask for the `config` of the event's attr.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PtInfo {
    /// The `type` of the event's attr.
    pub pmu_type: u64,
    /// From the time stamp counter to the times of records.
    pub conversion: TimeConversion,
    /// Whether the kernel gave that conversion.
    pub has_conversion: bool,
    /// The `tsc` term.
    pub tsc_bit: u64,
    /// The `noretcomp` term.
    pub no_return_compression_bit: u64,
    /// What tells of context switches: 0 nothing, 1 `sched_switch`, 2 `SWITCH`, 3 `SWITCH_CPU_WIDE`.
    pub switches: u64,
    /// Whether the pieces are snapshots, which may overlap.
    pub is_snapshot: bool,
    /// Whether each CPU has a ring, or else each thread.
    pub is_per_cpu: bool,
    /// The `mtc` term.
    pub mtc_bit: u64,
    /// The `mtc_period` term.
    pub mtc_period_bits: u64,
    /// The numerator and denominator of the time stamp counter's rate over the crystal clock's.
    pub tsc_to_crystal: (u64, u64),
    /// The `cyc` term.
    pub cyc_bit: u64,
    /// The highest ratio of core to bus clock without turbo.
    pub max_non_turbo_ratio: u64,
    /// The address filters.
    pub filter: Vec<u8>,
    /// Whether the processor can trace events such as interrupts. Only newer recorders say.
    pub has_event_trace: Option<bool>,
    /// How many of the numbers, up to the filter's length, the record had: 10 to 17.
    /// [`encode`](Self::encode) always writes all.
    pub stated_fields: usize,
}

impl PtInfo {
    const TYPE: u32 = 1;

    /// Decodes an `AUXTRACE_INFO` record. `None` when it is for another kind of trace.
    pub fn parse(record: &RawRecord, order: ByteOrder) -> Result<Option<Self>, Malformed> {
        let mut cursor = Cursor::new(record.body(), order);
        if (cursor.u32()?, cursor.u32()?).0 != Self::TYPE {
            return Ok(None);
        }
        let mut info = Self {
            stated_fields: (cursor.rest().len() / 8).min(17),
            pmu_type: cursor.u64()?,
            conversion: TimeConversion::read(&mut cursor)?,
            has_conversion: cursor.u64()? != 0,
            tsc_bit: cursor.u64()?,
            no_return_compression_bit: cursor.u64()?,
            switches: cursor.u64()?,
            is_snapshot: cursor.u64()? != 0,
            is_per_cpu: cursor.u64()? != 0,
            ..Self::default()
        };
        let mut later = || cursor.u64().unwrap_or(0);
        info.mtc_bit = later();
        info.mtc_period_bits = later();
        info.tsc_to_crystal = (later(), later());
        info.cyc_bit = later();
        info.max_non_turbo_ratio = later();
        let filter_length = later();
        if filter_length > 0 {
            info.filter = cursor.take(filter_length)?.to_vec();
            cursor.take(8 - filter_length % 8)?;
        }
        info.has_event_trace = cursor.u64().ok().map(|word| word != 0);
        Ok(Some(info))
    }

    /// Appends the record to `out`. The filter must be shorter than 65,000 bytes.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let fields = [
            Self::TYPE.into(),
            self.pmu_type,
            self.conversion.shift,
            self.conversion.multiplier,
            self.conversion.zero,
            self.has_conversion.into(),
            self.tsc_bit,
            self.no_return_compression_bit,
            self.switches,
            self.is_snapshot.into(),
            self.is_per_cpu.into(),
            self.mtc_bit,
            self.mtc_period_bits,
            self.tsc_to_crystal.0,
            self.tsc_to_crystal.1,
            self.cyc_bit,
            self.max_non_turbo_ratio,
            self.filter.len() as u64,
        ];
        frame(kind::AUXTRACE_INFO, 0, out, |out| {
            fields.iter().for_each(|&field| out.put_u64_le(field));
            if !self.filter.is_empty() {
                out.put_slice(&self.filter);
                out.put_bytes(0, 8 - self.filter.len() % 8);
            }
            self.has_event_trace.iter().for_each(|&has| out.put_u64_le(has.into()));
        });
    }
}
