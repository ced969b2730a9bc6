//! The letters of `--itrace`.

use tison_replay::{Period, Synthesis};

const DEFAULT_PERIOD: Period = Period::Nanoseconds(100_000);
/// Stands for a `g` without a size, until the command is known.
pub const ANY_STACK: usize = usize::MAX;
/// What perf's other letters ask for.
const LACKING: [(char, &str); 20] = [
    ('x', "transactions"),
    ('p', "power events"),
    ('y', "cycles events"),
    ('I', "interrupt events"),
    ('d', "a debug log"),
    ('G', "stacks for recorded samples"),
    ('l', "branch records"),
    ('L', "branch records for recorded samples"),
    ('s', "skipping the first events"),
    ('q', "quick decoding"),
    ('A', "approximate IPC"),
    ('Z', "ignoring time"),
    ('T', "trace time as kernel time"),
    ('f', "first-level cache events"),
    ('m', "last-level cache events"),
    ('M', "memory events"),
    ('t', "TLB events"),
    ('a', "remote access events"),
    ('+', "flags for errors"),
    ('-', "flags for errors"),
];

/// What `text` asks to be made of a trace.
pub fn parse(mut text: &str) -> Result<Synthesis, String> {
    let mut synthesis = Synthesis::default();
    let mut has_branches = false;
    while let Some(letter) = text.chars().next() {
        text = &text[letter.len_utf8()..];
        match letter {
            'i' => synthesis.instructions = Some(period(&mut text)?),
            'b' => has_branches = true,
            'c' => synthesis.calls = true,
            'r' => synthesis.returns = true,
            'w' => synthesis.ptwrites = true,
            'e' => synthesis.gaps = true,
            'g' => match number(&mut text)? {
                Some(0) => return Err("a stack has at least 1 frame".into()),
                size => synthesis.stacks = Some(size.map_or(ANY_STACK, |size| size as usize)),
            },
            'o' | ' ' | ',' => {}
            _ => {
                let lacking = LACKING.iter().find(|&&(known, _)| known == letter);
                let problem = match lacking {
                    Some((_, what)) => format!("tison does not have perf's `{letter}`, for {what}"),
                    None => format!("`{}` means nothing here", letter.escape_debug()),
                };
                return Err(format!("{problem}; the letters are i, b, c, r, w, e and g"));
            }
        }
    }
    // As in perf, `c` and `r` narrow `b` down.
    if has_branches && !synthesis.calls && !synthesis.returns {
        synthesis = Synthesis { calls: true, returns: true, jumps: true, ..synthesis };
    }
    Ok(synthesis)
}

fn number(text: &mut &str) -> Result<Option<u64>, String> {
    let rest = text.trim_start_matches([' ', ',']);
    let digits;
    (digits, *text) =
        rest.split_at(rest.find(|it: char| !it.is_ascii_digit()).unwrap_or(rest.len()));
    if digits.is_empty() {
        return Ok(None);
    }
    digits.parse().map(Some).map_err(|_| format!("{digits} is too large"))
}

fn period(text: &mut &str) -> Result<Period, String> {
    let Some(count) = number(text)? else { return Ok(DEFAULT_PERIOD) };
    let units = [
        ("i", Period::Instructions(count)),
        ("t", Period::Ticks(count)),
        ("ms", Period::Nanoseconds(count.saturating_mul(1_000_000))),
        ("us", Period::Nanoseconds(count.saturating_mul(1000))),
        ("ns", Period::Nanoseconds(count)),
    ];
    let rest = text.trim_start_matches([' ', ',']);
    let found =
        units.into_iter().find_map(|(unit, period)| Some((rest.strip_prefix(unit)?, period)));
    let period;
    (*text, period) = found.unwrap_or((rest, Period::Nanoseconds(count)));
    Ok(period)
}
