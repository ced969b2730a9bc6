//! Parses a tracepoint's description and prints a sample with it.

#![no_main]

use tison_format::features::{self, Features};
use tison_format::{Attr, EventDesc, Header, Tracepoints};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (text, raw) =
        bytes.split_at(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
    let text = format!("name: input\nID: 1\n{}", String::from_utf8_lossy(text));
    let mut features = Features::default();
    features.set(features::TRACING_DATA, Tracepoints::encode(&[("fuzz", &text)], ""));
    let attr = Attr { kind: Attr::TYPE_TRACEPOINT, config: 1, ..Attr::default() };
    let header =
        Header::new(vec![EventDesc { attr: attr.clone(), ..EventDesc::default() }], features);

    let tracepoints = Tracepoints::from_header(&header);
    assert_eq!(tracepoints.name(&attr), Some("fuzz:input"));
    for raw in [raw, &[0; 512]] {
        tracepoints.write_fields(&attr, raw, &|_| None, &mut String::new());
    }
});
