//! Source files: in the recording, changed, moved, and saved in other ways.

use super::{RECORD, built, listing, record};
use crate::support::Scratch;

const LINE: &str = "static inline __attribute__((always_inline)) void step(long value) { sink += value * FACTOR; }";

/// The text shown for line 7, and what the warnings say of a change.
#[track_caller]
fn shown(scratch: &Scratch, flags: &str) -> (String, &'static str) {
    let listing = listing(scratch, &format!("hot {flags}"));
    let lines = listing["files"][0]["lines"].as_array().unwrap();
    let line = lines.iter().find(|line| line["line"] == 7).unwrap();
    let warnings = listing["warnings"].to_string();
    let change = ["has changed", "is newer"].into_iter().find(|it| warnings.contains(it));
    (line["text"].as_str().unwrap_or_default().into(), change.unwrap_or_default())
}

#[test]
fn sources_travel_only_when_asked_for() {
    let scratch = built("");
    record(&scratch, "-o plain");
    let summary = record(&scratch, "--with-source");
    assert!(
        summary.contains("is included, with ") && summary.contains(" source file"),
        "{summary}"
    );
    for change in ["sed -i 1d src/deep/hot.c", "rm -r src hot"] {
        scratch.shell(change).success();
        assert_eq!(shown(&scratch, ""), (LINE.into(), ""));
    }
    assert_eq!(shown(&scratch, "-i plain"), (String::new(), ""));
    let both = scratch.shell(&format!("{RECORD} --with-source --no-code true")).failure();
    assert!(both.contains("cannot be used with"), "{both}");
}

#[test]
fn a_changed_source_is_told_by_its_text_or_else_by_its_time() {
    let scratch = built("");
    record(&scratch, "");
    record(&scratch, "--no-code -o bare");
    assert_eq!(shown(&scratch, "-i bare"), (LINE.into(), ""));
    scratch.shell("touch -d +1min src/deep/hot.c").success();
    assert_eq!(shown(&scratch, ""), (LINE.into(), ""));
    assert_eq!(shown(&scratch, "-i bare"), (String::new(), "is newer"));
    assert_eq!(shown(&scratch, "-i bare --prefix /"), (LINE.into(), "is newer"));
    record(&scratch, "--with-source -o late");
    assert_eq!(shown(&scratch, "-i late").1, "is newer");
    scratch.shell("sed -i s/+=/-=/ src/deep/hot.c; touch -d -1day src/deep/hot.c").success();
    assert_eq!(shown(&scratch, ""), (String::new(), "has changed"));
}

#[test]
fn a_source_is_found_by_prefix_however_it_was_saved() {
    let scratch = built("");
    record(&scratch, "");
    let depth = scratch.path("").canonicalize().unwrap().iter().count() - 1;
    scratch.shell("mkdir -p root$PWD flat; cp -r src root$PWD; mv src moved").success();
    assert_eq!(shown(&scratch, "").0, "");
    for flags in ["--prefix root".into(), format!("--prefix moved --prefix-strip {}", depth + 1)] {
        assert_eq!(shown(&scratch, &flags), (LINE.into(), ""), "{flags}");
    }
    for (save, expected) in [
        (r"printf '\xef\xbb\xbf'; sed 's/$/\r/'", (LINE, "")),
        ("iconv -t utf-16", (LINE, "")),
        (r"sed '1s/Spins/\xe9/'", ("", "has changed")),
    ] {
        scratch.shell(&format!("({save}) <moved/deep/hot.c >flat/hot.c")).success();
        let (text, change) = shown(&scratch, "--prefix flat --prefix-strip 99");
        assert_eq!((text.as_str(), change), expected, "{save}");
    }
    for make in ["mkfifo", "ln -s /dev/zero", "truncate -s 1G", "mkdir"] {
        scratch.shell(&format!("rm -r flat/hot.c; {make} flat/hot.c")).success();
        assert_eq!(shown(&scratch, "--prefix flat --prefix-strip 99").0, "", "{make}");
    }
}

#[test]
fn a_file_that_the_recorder_did_not_see_is_not_quoted() {
    let scratch = built("");
    scratch.shell("mv src away").success();
    record(&scratch, "");
    record(&scratch, "--no-code -o bare");
    // The reader has a file of that name, and it is older than the binary.
    let plant = "mv away src; sed -i '7s/$/ secret/' src/deep/hot.c; touch -d -1day src/deep/hot.c";
    scratch.shell(plant).success();
    assert_eq!(shown(&scratch, "").0, "");
    assert!(listing(&scratch, "hot")["warnings"].to_string().contains("is not quoted"));
    // The binary comes along with the recording.
    scratch.shell("mkdir -p sent$PWD; mv hot sent$PWD").success();
    assert_eq!(shown(&scratch, "-i bare --symfs sent").0, "");
    assert!(shown(&scratch, "-i bare --symfs sent --prefix /").0.ends_with("secret"));
}

#[test]
fn without_a_checksum_a_file_with_a_false_date_is_not_quoted() {
    let scratch = crate::support::Scratch::new();
    let record = "printf 'int main() {\\nfor (volatile long i = 0; i < 1e8; i++);\\n}\\n' >app.c
        gcc -O2 -g app.c -o app && $TISON record --no-code ./app";
    scratch.shell(record).success();
    assert!(scratch.tison(&["annotate", "--stdio"]).success().contains("volatile long"));
    scratch.shell("seq -f 'SECRET %g' 9 >app.c; touch -d yesterday app.c").success();
    let listing = scratch.tison(&["annotate", "--stdio"]).success();
    assert!(listing.contains("main") && !listing.contains("SECRET"), "{listing}");
}
