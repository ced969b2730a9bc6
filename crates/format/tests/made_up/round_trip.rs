//! What the writer writes, the reader reads.

use std::fs::File;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tison_format::features::{self, Features};
use tison_format::trailer::{Metadata, Trailer};
use tison_format::{
    Attr, AttrFlags, CpuMode, EventDesc, FileIdentity, Mmap, Reader, Record, SampleId, SampleType,
    Writer, kind,
};

use crate::build::*;

fn writer(attr: &Attr, level: Option<i32>) -> (Writer, File) {
    let file = tempfile::tempfile().unwrap();
    let event = |name: &str, id| EventDesc { name: name.into(), attr: attr.clone(), ids: vec![id] };
    let mut features = Features::default();
    features.set_string(features::HOSTNAME, "box");
    let events = [event("first", 7), event("second", 8)];
    (
        Writer::new(file.try_clone().unwrap(), &events, features, &Metadata::default(), level)
            .unwrap(),
        file,
    )
}

fn identity() -> impl Strategy<Value = FileIdentity> {
    let inode =
        |(major, minor, inode, generation)| FileIdentity::Inode { major, minor, inode, generation };
    prop_oneof![
        Just(FileIdentity::None),
        any::<(u32, u32, u64, u64)>().prop_map(inode),
        vec(any::<u8>(), 1..=20).prop_map(FileIdentity::BuildId),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn every_flushed_sample_comes_back(
        rounds in vec(vec(any::<u64>(), 0..50), 0..5), level in prop::option::of(1..4), is_finished: bool
    ) {
        let (mut writer, file) = writer(&attr(), level);
        for round in &rounds {
            writer.push(&samples(8, round.clone()));
            writer.flush().unwrap();
        }
        let trailer = Trailer { strings: vec!["main".into()], ..Trailer::default() };
        if is_finished {
            writer.finish(&trailer).unwrap();
        }
        let reader = Reader::from_file(file).unwrap();
        let header = reader.header();
        prop_assert_eq!(header.is_unfinished, !is_finished);
        prop_assert_eq!(&header.trailer, &is_finished.then_some(trailer));
        prop_assert_eq!(header.features.string(features::HOSTNAME).unwrap(), "box");
        prop_assert_eq!(&header.events()[1].name, "second");
        prop_assert_eq!(sound_addresses(reader), rounds.concat());
    }

    #[test]
    fn a_mapping_comes_back_with_its_stamp(
        (pid, start, length, file_offset, time) in any::<(i32, u64, u64, u64, u64)>(),
        identity in identity(), path in vec(1..=255_u8, 0..40), has_stream_id: bool,
    ) {
        let mut sample_type = SampleType::TID | SampleType::TIME | SampleType::ID | SampleType::CPU;
        sample_type.set(SampleType::STREAM_ID, has_stream_id);
        let attr = Attr { sample_type, flags: AttrFlags::SAMPLE_ID_ALL, ..Attr::default() };
        let mode = CpuMode::User;
        let path = path.as_slice();
        let mmap = Mmap { mode, pid, tid: 2, start, length, file_offset, identity, protection: 5, flags: 0, path };
        let stamp = SampleId { thread: Some((pid, 2)), time: Some(time), id: Some(8), cpu: Some(3) };
        let ((mut writer, file), mut bytes) = (writer(&attr, None), Vec::new());
        mmap.encode(&attr, &stamp, &mut bytes);
        writer.push(&bytes);
        writer.finish(&Trailer::default()).unwrap();

        let reader = Reader::from_file(file).unwrap();
        let header = reader.header().clone();
        let record = reader.map(Result::unwrap).find(|record| kind::is_from_kernel(record.kind)).unwrap();
        prop_assert_eq!((header.event_of(&record), header.stamp(&record, 1)), (Some(1), Ok(stamp)));
        prop_assert!(matches!(header.decode(&record), Ok(Record::Mmap(read)) if read == mmap));
    }
}

#[test]
fn records_straddle_the_windows_of_files_and_streams() {
    let expected = Vec::from_iter(0..200_000);
    let bytes = pipe(&attr()).bytes(&samples(7, expected.clone())).0;
    assert_eq!(
        sound_addresses(Reader::from_stream(std::io::Cursor::new(bytes.clone())).unwrap()),
        expected
    );
    assert_eq!(sound_addresses(open(bytes)), expected);
}
