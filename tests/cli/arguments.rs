//! perf's habits on the command line.

use crate::support::Scratch;

#[test]
fn what_perf_has_and_tison_lacks_is_refused_by_name() {
    let scratch = Scratch::new();
    assert!(scratch.tison(&["kmem"]).failure().contains("no `kmem` command"));
    for words in [&["script", "--dlfilter", "a.so"][..], &["script", "--dlfilter=a.so"]] {
        assert!(scratch.tison(words).failure().contains("perf's --dlfilter"));
    }
}

#[test]
fn the_version_has_three_spellings() {
    for word in ["--version", "-v", "version"] {
        let expected = concat!("tison ", env!("CARGO_PKG_VERSION"), "\n");
        assert_eq!(Scratch::new().tison(&[word]).success(), expected);
    }
}
