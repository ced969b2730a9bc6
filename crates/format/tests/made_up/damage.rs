//! Recordings that are cut, unfinished or corrupt.

use std::io::Cursor;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tison_format::{Error, Reader, features, kind};

use crate::build::*;

const DATA_START: usize = 192;

fn file(data: &[u8], stated_size: usize) -> Vec<u8> {
    little().file(
        &attr().to_bytes(64),
        data,
        stated_size,
        &[(features::HOSTNAME, b"\x04\0\0\0box\0")],
    )
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_records_and_then_an_error() {
    let whole = file(&samples(7, 0..5), 5 * 24);
    for length in 0..whole.len() {
        let Ok(reader) = Reader::from_bytes(whole[..length].to_vec()) else {
            assert!(length < DATA_START, "{length}");
            continue;
        };
        let (found, error) = addresses(reader);
        assert_eq!(found, Vec::from_iter(0..((length - DATA_START) as u64 / 24).min(5)));
        assert!(
            matches!(error, Some(Error::Damaged { offset, .. }) if offset <= length as u64),
            "{length}"
        );
    }
}

#[test]
fn a_killed_recording_is_read_to_its_last_whole_record() {
    let mut killed = file(&samples(7, 0..5), 0);
    killed.truncate(DATA_START + 4 * 24 + 10);
    let reader = open(killed);
    assert!(reader.header().is_unfinished);
    assert_eq!(sound_addresses(reader), [0, 1, 2, 3]);
}

#[test]
fn a_finished_recording_without_records_is_not_taken_for_a_killed_one() {
    let reader = open(file(&[], 0));
    assert!(!reader.header().is_unfinished);
    assert_eq!(reader.header().features.string(features::HOSTNAME).unwrap(), "box");
    assert_eq!(reader.count(), 0);
}

#[test]
fn a_record_of_size_zero_is_damage_at_its_offset() {
    let data = [samples(7, [1]), words(&[kind::SAMPLE.into()]), samples(7, [2])].concat();
    let (found, error) = addresses(open(file(&data, data.len())));
    assert_eq!(found, [1]);
    assert!(error.unwrap().to_string().starts_with("damaged at offset 216 (0xd8)"));
}

#[test]
fn a_payload_that_claims_all_memory_is_damage() {
    let bytes =
        pipe(&attr()).bytes(&samples(7, [1])).record(kind::AUXTRACE, &words(&[u64::MAX; 5])).0;
    for reader in [open(bytes.clone()), Reader::from_stream(Cursor::new(bytes)).unwrap()] {
        assert!(matches!(addresses(reader), (found, Some(Error::Damaged { .. })) if found == [1]));
    }
}

#[test]
fn other_files_are_refused() {
    assert!(matches!(Reader::from_bytes(""), Err(Error::Empty)));
    assert!(matches!(Reader::from_bytes("main;work 12\nmain;rest 3\n"), Err(Error::NotRecording)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_wrong_byte_leaves_the_records_before_it(position in 0..20 * 24_usize, byte: u8) {
        let mut bytes = file(&samples(7, 0..20), 20 * 24);
        bytes[DATA_START + position] = byte;
        let sound = Vec::from_iter(0..position as u64 / 24);
        prop_assert!(addresses(open(bytes)).0.starts_with(&sound));
    }
}
