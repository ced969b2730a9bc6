//! Parses a list of events, for a processor with tables and on a machine without PMUs.

#![no_main]

use tison_events::{Catalog, Settings};

libfuzzer_sys::fuzz_target!(|list: &str| {
    let catalog = Catalog::new(Settings {
        sysfs: "/nonexistent".into(),
        tracefs: Some("/nonexistent".into()),
        cpuid: Some("AuthenticAMD-25-1-1".into()),
        ..Settings::default()
    });
    let _ = (catalog.parse(list), catalog.metrics(list));
});
