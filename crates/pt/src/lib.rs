//! Intel Processor Trace: packets, and the flow that they describe.
