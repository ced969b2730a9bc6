//! zstd records as perf writes them: pieces of one stream, cut anywhere.

use std::fs;

use tison_format::{Error, Reader, features, kind};

use crate::build::*;

fn containers(record_kind: u32, records: &[u8], piece: usize) -> Vec<u8> {
    let stream = zstd::encode_all(records, 1).unwrap();
    let framed = stream.chunks(piece).fold(little(), |out, piece| match record_kind {
        kind::COMPRESSED => out.record(record_kind, piece),
        _ => {
            let padding = vec![0xff; piece.len().next_multiple_of(8) - piece.len()];
            out.record(record_kind, &[&words(&[piece.len() as u64]), piece, &padding].concat())
        }
    });
    framed.0
}

#[test]
fn records_may_straddle_containers_of_either_type() {
    // zstd's blocks of 128 KB are no multiple of these records' 24 bytes.
    let expected: Vec<u64> = (0..50_000).collect();
    for record_kind in [kind::COMPRESSED, kind::COMPRESSED2] {
        for piece in [13, 1001, 60_000] {
            let data = containers(record_kind, &samples(7, expected.clone()), piece);
            assert_eq!(sound_addresses(open(pipe(&attr()).bytes(&data).0)), expected);
        }
    }
}

#[test]
fn one_container_may_expand_to_many_megabytes() {
    let data = containers(kind::COMPRESSED, &samples(7, [5]).repeat(200_000), 60_000);
    assert_eq!(sound_addresses(open(pipe(&attr()).bytes(&data).0)).len(), 200_000);
}

#[test]
fn a_container_that_is_not_zstd_is_damage_at_its_offset() {
    let before = pipe(&attr()).bytes(&samples(7, [1]));
    let expected = before.0.len() as u64;
    let (found, error) = addresses(open(before.record(kind::COMPRESSED, b"not zstd").0));
    assert_eq!(found, [1]);
    assert!(
        matches!(error, Some(Error::Damaged { offset, .. }) if offset == expected),
        "{error:?}"
    );
}

#[test]
fn each_file_of_a_directory_is_a_stream_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let data = samples(7, [1]);
    let version = words(&[1]);
    let main =
        little().file(&attr().to_bytes(64), &data, data.len(), &[(features::DIR_FORMAT, &version)]);
    fs::write(folder.path().join("data"), main).unwrap();
    for part in [2, 10] {
        let data = containers(kind::COMPRESSED, &samples(7, [part]), 9);
        fs::write(folder.path().join(format!("data.{part}")), data).unwrap();
    }
    assert_eq!(sound_addresses(Reader::open(folder.path()).unwrap()), [1, 2, 10]);
}
