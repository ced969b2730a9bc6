//! Why stacks are cut, in words. A remedy is given only where the cause proves that it helps.

use tison_profile::{Cut, Quality, printable};

use super::{percent, share_above};

/// A cause after the commonest is named from this share of the truncated stacks, in percent, and
/// a module from this share of a cause.
const NOTABLE_SHARE: u64 = 20;

pub(super) fn truncation(quality: &Quality) -> Option<String> {
    let share = share_above(1, quality.truncated, quality.unwound)?;
    let mut text = format!("{share} of stacks are truncated.");
    for (rank, (cut, count)) in quality.cuts.ranked().into_iter().enumerate() {
        if rank == 0 || is_notable(count, quality.truncated) || cut == Cut::TooDeep {
            let share = percent(count, quality.truncated);
            let (cause, remedy) = cause(cut);
            text +=
                &format!(" Of those, {share} stop{} {cause}.{remedy}", place(quality, cut, count));
        }
    }
    Some(text)
}

/// The modules in which most of the `count` stacks with one cause stop.
fn place(quality: &Quality, cut: Cut, count: u64) -> String {
    let modules = quality.cuts.modules(cut);
    let notable = modules.iter().take_while(|&&(_, own)| is_notable(own, count));
    let (names, counts): (Vec<_>, Vec<u64>) =
        notable.map(|&(name, own)| (printable(name), own)).unzip();
    let named = counts.into_iter().fold(0, u64::saturating_add);
    let rest = if is_notable(count - named, count) { " and other modules" } else { "" };
    if names.is_empty() { String::new() } else { format!(" in {}{rest},", names.join(", ")) }
}

fn is_notable(part: u64, whole: u64) -> bool {
    part.saturating_mul(100) >= whole.saturating_mul(NOTABLE_SHARE)
}

/// What follows "stop", and a remedy.
fn cause(cut: Cut) -> (&'static str, &'static str) {
    let cause = match cut {
        Cut::TooDeep => "with more frames than a sample holds, and hang under [too deep]",
        Cut::BeyondCopy => "with callers outside the kernel's copy of the stack",
        Cut::SmallCopy => "with callers beyond a small copy of the stack",
        Cut::CopyStopped => {
            "with a copy of the stack that ends early, as it does at a page that was never touched"
        }
        Cut::NoTables => "at code without unwind tables, whose instructions prove no caller",
        Cut::BadTables => "at code whose unwind tables lead to no caller",
        Cut::NoFile => "at code whose file cannot be read",
        Cut::JitCode => "at JIT code, where nothing proves a caller",
        Cut::JavaWithoutFramePointers => "at Java code without frame pointers",
        Cut::GoSystemStack => "where Go's runtime has left the goroutine's stack",
        Cut::OtherArchitecture => "at code of an architecture that was not unwound",
    };
    let remedy = match cut {
        Cut::SmallCopy => " `--call-graph dwarf,61440` copies more.",
        Cut::JavaWithoutFramePointers => " Start the JVM with -XX:+PreserveFramePointer.",
        Cut::OtherArchitecture => {
            " `--call-graph fp` follows frame pointers, where the code has them."
        }
        _ => "",
    };
    (cause, remedy)
}

pub(super) fn inference(quality: &Quality) -> Option<String> {
    if quality.inferred == 0 {
        return None;
    }
    let share = percent(quality.inferred, quality.unwound);
    Some(format!(
        "{share} of stacks have outer frames that an older tison inferred, and those can be \
         wrong. Their names end in [inferred], unless that tison merged the file. Record again \
         for proven frames only."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(causes: &[(Cut, &str, u64)]) -> String {
        let mut quality = Quality { unwound: 1000, truncated: 500, ..Quality::default() };
        for &(cut, module, count) in causes {
            quality.cuts.add(cut, module, count);
        }
        truncation(&quality).unwrap()
    }

    #[test]
    fn a_cause_that_was_not_recorded_is_not_made_up() {
        assert_eq!(words(&[]), "50.0% of stacks are truncated.");
    }

    #[test]
    fn each_notable_cause_has_its_own_share_and_modules() {
        let text = words(&[
            (Cut::JitCode, "", 110),
            (Cut::NoTables, "libb.so", 100),
            (Cut::NoTables, "liba.so", 270),
            (Cut::NoTables, "libc.so", 10),
            (Cut::NoFile, "libd.so", 10),
        ]);
        assert!(text.contains("76.0% stop in liba.so, libb.so, at code without"), "{text}");
        assert!(text.contains("22.0% stop at JIT code"), "{text}");
        assert!(!text.contains("cannot be read"), "{text}");
    }
}
