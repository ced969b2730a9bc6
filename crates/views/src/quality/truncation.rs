//! Why stacks are cut, in words. A remedy is given only where the cause proves that it helps.

use tison_profile::{Cut, Quality};

use super::{percent, share_above};

/// A cause after the commonest is named from this share of the truncated stacks, in percent.
const NOTABLE_SHARE: u64 = 20;

pub(super) fn truncation(quality: &Quality) -> Option<String> {
    let share = share_above(1, quality.truncated, quality.unwound)?;
    let mut text = format!("{share} of stacks are truncated.");
    for (rank, (cut, count)) in quality.cuts.ranked().into_iter().enumerate() {
        let is_notable = count >= quality.truncated.saturating_mul(NOTABLE_SHARE) / 100;
        if rank == 0 || is_notable || cut == Cut::TooDeep {
            let share = percent(count, quality.truncated);
            text += &format!(" Of those, {share} {}", cause(cut));
        }
    }
    Some(text)
}

fn cause(cut: Cut) -> &'static str {
    match cut {
        Cut::TooDeep => "have more frames than a sample holds, and hang under [too deep].",
        Cut::BeyondCopy => {
            "have callers outside the kernel's copy of the stack, which ends at 60 KB."
        }
        Cut::SmallCopy => {
            "have callers beyond a small copy of the stack. `--call-graph dwarf,61440` copies more."
        }
        Cut::CopyStopped => {
            "have a copy of the stack that ends early, as it does at a page that was never touched."
        }
        Cut::NoTables => "stop in code without unwind tables, whose instructions prove no caller.",
        Cut::BadTables => "stop in code whose unwind tables lead to no caller.",
        Cut::NoFile => "stop in code whose file cannot be read.",
        Cut::JitCode => "stop in JIT code, where the frame pointer proves no caller.",
        Cut::JavaWithoutFramePointers => {
            "stop in Java code without frame pointers. Start the JVM with -XX:+PreserveFramePointer."
        }
        Cut::GoSystemStack => {
            "stop where Go's runtime leaves the goroutine's stack for cgo, the scheduler or the collector."
        }
        Cut::OtherArchitecture => {
            "are in 32-bit code or another architecture that is not unwound. `--call-graph fp` \
             follows frame pointers, where the code has them."
        }
    }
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

    fn words(causes: &[(Cut, u64)]) -> String {
        let mut quality = Quality { unwound: 1000, truncated: 500, ..Quality::default() };
        for &(cut, count) in causes {
            quality.cuts.add(cut, count);
        }
        truncation(&quality).unwrap()
    }

    #[test]
    fn a_cause_that_was_not_recorded_is_not_made_up() {
        assert_eq!(words(&[]), "50.0% of stacks are truncated.");
    }

    #[test]
    fn each_notable_cause_has_its_own_share() {
        let text = words(&[(Cut::JitCode, 110), (Cut::BeyondCopy, 380), (Cut::NoFile, 10)]);
        assert!(text.contains("76.0% have callers outside"), "{text}");
        assert!(text.contains("22.0% stop in JIT code"), "{text}");
        assert!(!text.contains("cannot be read"), "{text}");
    }
}
