//! Recordings of given stacks, with their names in the trailer.

use std::fs::File;

use tison_format::trailer::{Metadata, ModuleNames, Quality, Trailer};
use tison_format::{
    Attr, CpuMode, EventDesc, FileIdentity, Mmap, SampleId, SampleType, Writer, context, kind,
};

use crate::support::Scratch;

const PATH: &str = "/made/up/app";
const START: u64 = 0x10_0000;
const FUNCTION_BYTES: u64 = 16;

#[derive(Default)]
pub struct Recording {
    /// Whether the chains are the kernel's, and not ones that tison unwound.
    pub follows_frame_pointers: bool,
    pub quality: Quality,
    names: Vec<String>,
    samples: Vec<u8>,
}

impl Recording {
    /// Adds samples of a stack, given root first. It may start with `[truncated]`.
    pub fn add(&mut self, count: u64, stack: &[&str]) {
        self.add_inferred(count, &[], stack);
    }

    /// The same, for a stack whose outer frames are marked as inferred.
    pub fn add_inferred(&mut self, count: u64, outer: &[&str], inner: &[&str]) {
        let mut chain = vec![context::USER];
        for (index, &name) in outer.iter().chain(inner).rev().enumerate() {
            if index == inner.len() {
                chain.extend([context::USER; 2]);
            }
            let is_return = index > 0;
            chain.push(match name {
                "[truncated]" => context::USER,
                name => self.address(name) + u64::from(is_return),
            });
        }
        let size = 8 * (4 + chain.len() as u64);
        let header = size << 48 | 2 << 32 | u64::from(kind::SAMPLE);
        let words = [&[header, chain[1], 7 << 32 | 7, chain.len() as u64], &chain[..]].concat();
        for _ in 0..count {
            self.samples.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        }
        self.quality.samples += count;
    }

    fn address(&mut self, name: &str) -> u64 {
        let index = self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        });
        START + FUNCTION_BYTES * (index as u64 + 1)
    }

    pub fn write(&self, scratch: &Scratch, name: &str) {
        let sample_type = SampleType::IP | SampleType::TID | SampleType::CALLCHAIN;
        let attr = Attr {
            kind: Attr::TYPE_SOFTWARE,
            sample_period: 1_000_000,
            sample_type,
            ..Attr::default()
        };
        let mmap = Mmap {
            mode: CpuMode::User,
            pid: 7,
            tid: 7,
            start: START,
            length: 1 << 20,
            protection: 5,
            identity: FileIdentity::BuildId(vec![1; 20]),
            path: PATH.as_bytes(),
            ..Mmap::default()
        };
        let mut records = Vec::new();
        mmap.encode(&attr, &SampleId::default(), &mut records);
        records.extend(&self.samples);

        let events = [EventDesc { name: "cpu-clock".into(), attr, ids: vec![1] }];
        let unwound_events = if self.follows_frame_pointers { vec![] } else { vec![0] };
        let metadata = Metadata { unwound_events, ..Metadata::default() };
        let file = File::create(scratch.path(name)).unwrap();
        let mut writer = Writer::new(file, &events, Default::default(), &metadata, None).unwrap();
        writer.push(&records);
        writer.finish(&self.trailer()).unwrap();
    }

    fn trailer(&self) -> Trailer {
        let count = self.names.len();
        let names = ModuleNames {
            path: PATH.into(),
            identity: vec![1; 20],
            is_application: true,
            offset_steps: vec![FUNCTION_BYTES; count],
            symbol_offsets: vec![0; count],
            unnamed: vec![0; count],
            frame_counts: vec![1; count],
            names: (0..count as u32).collect(),
            files: vec![0; count],
            lines: vec![0; count],
            ..ModuleNames::default()
        };
        Trailer {
            strings: self.names.clone(),
            modules: vec![names],
            quality: Some(self.quality.clone()),
            ..Trailer::default()
        }
    }
}
