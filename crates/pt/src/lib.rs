//! Intel Processor Trace: packets, and the flow that they describe.
//!
//! [`Packets`] splits bytes into packets. A [`Decoder`] follows them through the traced [`Code`],
//! shows a [`Follower`] each run of instructions, and stops at each [`Step`]: a time, a PTWRITE or
//! a gap.
//! Layouts and rules are those of the Intel SDM, volume 3, "Intel Processor Trace".

mod blocks;
mod clock;
mod flow;
mod overlap;
mod packet;
mod parse;
mod step;

pub use blocks::{Blocks, Code};
pub use clock::Timing;
pub use flow::{Decoder, Follower};
pub use overlap::overlap;
pub use packet::{Ip, Packet, Tnt};
pub use parse::{BadPacket, Packets};
pub use step::{Branch, BranchKind, GapReason, Run, Step};
