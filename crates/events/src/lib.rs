//! Event names to perf_event attrs.
