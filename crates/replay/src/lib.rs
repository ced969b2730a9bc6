//! Records to samples: ordering, process state, unwinding and names.
