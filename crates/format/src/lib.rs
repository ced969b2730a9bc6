//! Records and perf.data files, read and written.
