//! Time, from TSC, TMA, MTC and CYC packets.

/// How a recording's clocks relate. A packet whose ratio is 0 does not move the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// The event's `mtc_period`: an MTC comes every 2^this ticks of the crystal clock.
    pub mtc_period: u8,
    /// TSC ticks in `tsc_ctc_denominator` ticks of the crystal clock.
    pub tsc_ctc_numerator: u32,
    /// See `tsc_ctc_numerator`.
    pub tsc_ctc_denominator: u32,
    /// The ratio of the TSC to the bus clock.
    pub max_non_turbo_ratio: u32,
}

/// Packets of different clocks can be out of order by up to this many TSC ticks.
const SLIP: u64 = 1 << 16;

/// The crystal clock, since a TMA tied it to the TSC.
#[derive(Debug)]
struct Crystal {
    /// The TSC at the start of the MTC period that the TMA fell in.
    origin: u64,
    periods: u64,
    last_mtc: u8,
}

#[derive(Debug, Default)]
pub(crate) struct Clock {
    timing: Timing,
    pub(crate) reference: u64,
    now: Option<u64>,
    pub(crate) cycles: u64,
    last_tsc: Option<u64>,
    crystal: Option<Crystal>,
    cbr: u8,
    /// The time from which `cycles_since` count.
    anchor: u64,
    cycles_since: u64,
}

fn scale(value: u64, numerator: u32, denominator: u32) -> Option<u64> {
    let scaled = (u128::from(value) * u128::from(numerator)).checked_div(denominator.into())?;
    u64::try_from(scaled).ok().filter(|_| numerator != 0)
}

/// The method of a packet that tells the time returns that, if it changed.
impl Clock {
    pub(crate) fn new(timing: Timing) -> Self {
        let timing = Timing { mtc_period: timing.mtc_period.min(15), ..timing };
        Self { timing, ..Self::default() }
    }

    /// Packets were lost, so that counts of periods would be wrong until the next TSC.
    pub(crate) fn lose_track(&mut self) {
        self.crystal = None;
        self.last_tsc = None;
    }

    pub(crate) fn tsc(&mut self, low: u64) -> Option<u64> {
        let distance = (low.wrapping_sub(self.reference) << 8).cast_signed() >> 8;
        let nearest = self.reference.checked_add_signed(distance);
        let tsc = nearest.unwrap_or(low);
        self.crystal = None;
        self.last_tsc = Some(tsc);
        // One wild value must not hold the time still for the rest of the trace.
        self.now = self.now.filter(|now| now.saturating_sub(tsc) < SLIP);
        self.anchor_at(tsc)
    }

    pub(crate) fn tma(&mut self, ctc: u16, fast_counter: u16) {
        let period = self.timing.mtc_period;
        let into_period = self.crystal_to_tsc(u64::from(ctc) & ((1 << period) - 1));
        self.crystal = self.last_tsc.zip(into_period).map(|(tsc, into_period)| Crystal {
            origin: tsc.saturating_sub(into_period + u64::from(fast_counter)),
            periods: 0,
            last_mtc: (ctc >> period) as u8,
        });
    }

    pub(crate) fn mtc(&mut self, mtc: u8) -> Option<u64> {
        let period = self.timing.mtc_period;
        let crystal = self.crystal.as_mut()?;
        let passed = u64::from(mtc.wrapping_sub(crystal.last_mtc));
        crystal.periods += match (crystal.periods, passed) {
            // A TMA has only 16 bits of the clock, so with a long period it lacks an MTC's top bits.
            (0, _) => passed & 0xffff >> period,
            (_, 0) => 256,
            _ => passed,
        };
        crystal.last_mtc = mtc;
        let origin = crystal.origin;
        let ticks = crystal.periods << period;
        self.anchor_at(origin.checked_add(self.crystal_to_tsc(ticks)?)?)
    }

    pub(crate) fn cyc(&mut self, cycles: u64) -> Option<u64> {
        self.cycles = self.cycles.wrapping_add(cycles);
        self.cycles_since = self.cycles_since.saturating_add(cycles);
        self.last_tsc?;
        self.advance(self.by_cycles()?)
    }

    pub(crate) fn cbr(&mut self, ratio: u8) {
        if ratio != self.cbr {
            self.anchor = self.by_cycles().unwrap_or(self.anchor);
            self.cbr = ratio;
            self.cycles_since = 0;
        }
    }

    fn by_cycles(&self) -> Option<u64> {
        let ticks = scale(self.cycles_since, self.timing.max_non_turbo_ratio, self.cbr.into())?;
        self.anchor.checked_add(ticks)
    }

    fn crystal_to_tsc(&self, ticks: u64) -> Option<u64> {
        scale(ticks, self.timing.tsc_ctc_numerator, self.timing.tsc_ctc_denominator)
    }

    fn anchor_at(&mut self, time: u64) -> Option<u64> {
        self.anchor = time;
        self.cycles_since = 0;
        self.advance(time)
    }

    fn advance(&mut self, time: u64) -> Option<u64> {
        (Some(time) > self.now).then(|| *self.now.insert(time))
    }
}
