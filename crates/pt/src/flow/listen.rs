//! Packets to goals for the walk.

use super::{Decoder, Event, Goal, State};
use crate::packet::{Ip, Packet, Tnt};
use crate::step::{BranchKind, GapReason, Step};

/// What the packets so far make of the next one with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binding {
    /// A FUP would be the source of an interrupt.
    None,
    /// A FUP says where this happens.
    Event(Event),
    /// A FUP says where a transaction aborts.
    Abort,
    /// A FUP says where tracing resumes after an overflow.
    Resume,
    /// A FUP belongs to a packet that does not bear on the flow.
    Aside,
    /// The FUP has come, and a TIP or TIP.PGD says where to.
    Source(u64, BranchKind),
}

/// What the packets after a PSB have said.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Status {
    ip: Option<u64>,
    in_transaction: bool,
}

impl Decoder {
    /// Takes in one packet, if there is one.
    #[inline(always)]
    pub(super) fn listen(&mut self) -> Option<()> {
        match self.input.short_tnt() {
            Some(outcomes) => self.tnt(outcomes),
            None => self.listen_to_any()?,
        }
        Some(())
    }

    fn listen_to_any(&mut self) -> Option<()> {
        match self.input.next()? {
            Ok(Packet::Pad) => {}
            Ok(Packet::Tnt(outcomes)) => self.tnt(outcomes),
            Ok(Packet::Tip(ip)) => self.tip(ip),
            Ok(packet) => self.rarer(packet),
            Err(_) => self.lose_packets(GapReason::BadPacket),
        }
        Some(())
    }

    fn rarer(&mut self, packet: Packet) {
        let mut time = None;
        match packet {
            Packet::Tsc(tsc) => time = self.clock.tsc(tsc),
            Packet::Mtc(mtc) => time = self.clock.mtc(mtc),
            Packet::Cyc(cycles) => time = self.clock.cyc(cycles),
            Packet::Tma { ctc, fast_counter } => self.clock.tma(ctc, fast_counter),
            Packet::Cbr(ratio) => self.clock.cbr(ratio),
            Packet::Psb => self.psb(),
            Packet::PsbEnd => self.psb_end(),
            Packet::TipPge(ip) => self.enable(ip),
            Packet::TipPgd(ip) => self.disable(ip),
            Packet::Fup(ip) => self.fup(ip),
            Packet::ModeExec { bits, .. } => self.mode(bits),
            Packet::ModeTsx { in_transaction, abort } => self.transaction(in_transaction, abort),
            Packet::Ptw { payload, fup } => self.ptwrite(payload, fup),
            Packet::ExStop { fup: true }
            | Packet::Bep { fup: true }
            | Packet::Cfe { fup: true, .. } => self.binding = Binding::Aside,
            Packet::Ovf => {
                self.lose_packets(GapReason::Overflow);
                self.binding = Binding::Resume;
                self.last_ip = 0;
            }
            _ => {}
        }
        if let Some(time) = time {
            self.tell(Step::Time(time));
        }
    }

    fn lose_packets(&mut self, reason: GapReason) {
        self.lose(reason);
        self.clock.lose_track();
        self.status = None;
        self.in_transaction = false;
    }

    #[inline]
    fn expand(&mut self, ip: Ip) -> Option<u64> {
        let ip = ip.expand(self.last_ip)?;
        self.last_ip = ip;
        Some(ip)
    }

    /// A packet that cannot come now.
    fn unexpected(&mut self) {
        match self.state {
            State::On => self.lose(GapReason::Mismatch),
            // No code was being followed, so none can be at fault.
            State::Off => self.lose(GapReason::BadPacket),
            State::Lost => {}
        }
        self.binding = Binding::None;
    }

    #[inline]
    fn tnt(&mut self, outcomes: Tnt) {
        let interrupted = matches!(self.binding, Binding::Source(..));
        if self.state == State::On && !self.awaits_tip && !interrupted {
            self.outcomes = outcomes;
            self.binding = Binding::None;
        } else {
            self.unexpected();
        }
    }

    #[inline]
    fn tip(&mut self, ip: Ip) {
        let Some(to) = self.expand(ip) else { return self.unexpected() };
        match std::mem::replace(&mut self.binding, Binding::None) {
            Binding::Source(from, kind) => {
                self.happens_at(from, Event::Transfer { kind, to, ends_trace: false });
            }
            _ if self.state == State::On => self.goal = Some(Goal::Tip(to)),
            _ => self.unexpected(),
        }
    }

    fn enable(&mut self, ip: Ip) {
        let Some(ip) = self.expand(ip) else { return self.unexpected() };
        self.binding = Binding::None;
        if self.state == State::On {
            // Errata BDM70 and APL12: a PSB or an OVF may get an address while tracing is off.
            if !std::mem::take(&mut self.is_presumed_on) || self.awaits_tip {
                self.lose(GapReason::Mismatch);
            } else if ip == self.ip {
                return;
            }
        }
        self.begin(ip);
    }

    fn disable(&mut self, ip: Ip) {
        let to = self.expand(ip);
        match std::mem::replace(&mut self.binding, Binding::None) {
            Binding::Source(from, kind) => {
                let to = to.unwrap_or(0);
                self.happens_at(from, Event::Transfer { kind, to, ends_trace: true });
            }
            _ if self.state == State::On && !self.awaits_tip => self.goal = Some(Goal::Disable(to)),
            _ if self.state == State::On => self.unexpected(),
            _ => self.state = State::Off,
        }
    }

    fn fup(&mut self, ip: Ip) {
        let ip = self.expand(ip);
        if let Some(status) = &mut self.status {
            status.ip = ip;
            return;
        }
        match (std::mem::replace(&mut self.binding, Binding::None), ip) {
            (Binding::Aside, _) | (Binding::Resume, None) => {}
            (Binding::Resume, Some(ip)) => self.presume_on(ip),
            (Binding::Event(event), Some(ip)) => self.happens_at(ip, event),
            (Binding::None, Some(ip)) => {
                self.binding = Binding::Source(ip, BranchKind::Asynchronous)
            }
            (Binding::Abort, Some(ip)) => {
                self.binding = Binding::Source(ip, BranchKind::TransactionAbort);
            }
            (Binding::Source(..), _) | (_, None) => self.unexpected(),
        }
    }

    fn happens_at(&mut self, ip: u64, event: Event) {
        if self.awaits_tip {
            self.lose(GapReason::Mismatch);
        }
        match self.state {
            State::On => self.goal = Some(Goal::At(ip, event)),
            State::Off | State::Lost => self.happen(ip, event),
        }
    }

    fn mode(&mut self, bits: u8) {
        self.next_bits = bits;
        if self.status.is_none() && self.binding == Binding::None {
            self.binding = Binding::Event(Event::Mode);
        }
    }

    fn transaction(&mut self, begins: bool, abort: bool) {
        if let Some(status) = &mut self.status {
            status.in_transaction = begins;
            return;
        }
        if self.state != State::On {
            self.in_transaction = begins;
        }
        if self.state != State::Off && self.binding != Binding::Resume {
            let event = Binding::Event(Event::Transaction { begins });
            self.binding = if abort { Binding::Abort } else { event };
        }
    }

    fn ptwrite(&mut self, payload: u64, fup: bool) {
        if fup {
            self.binding = Binding::Event(Event::Ptwrite(payload));
        } else if self.state == State::On && !self.awaits_tip {
            self.goal = Some(Goal::Ptwrite(payload));
        } else {
            self.tell(Step::Ptwrite { ip: None, payload, exact_ip: false });
        }
    }

    fn psb(&mut self) {
        if self.awaits_tip {
            self.lose(GapReason::Mismatch);
        }
        self.status = Some(Status::default());
        self.last_ip = 0;
        self.binding = Binding::None;
    }

    fn psb_end(&mut self) {
        let Some(Status { ip, in_transaction }) = self.status.take() else { return };
        self.in_transaction = in_transaction;
        if let Some(ip) = ip {
            return self.happens_at(ip, Event::Psb);
        }
        if self.state == State::On {
            self.lose(GapReason::Mismatch);
        }
        self.state = State::Off;
        self.returns.clear();
    }
}
