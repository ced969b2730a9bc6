//! `/tmp/perf-PID.map`.

use std::sync::Arc;

use crate::jit::{Function, Growth};

/// How V8 starts the names of JavaScript functions.
const V8_PREFIXES: [&str; 2] = ["JS:", "LazyCompile:"];

pub(crate) fn parse(text: &str, growth: &[Growth]) -> Vec<Function> {
    let no_lines: Arc<[_]> = Arc::default();
    let mut functions = Vec::new();
    let mut ends = Vec::new();
    let mut end = 0;
    for line in text.split_inclusive(['\n', '\r']) {
        end += line.len() as u64;
        let Some((start, rest)) = number(line) else { continue };
        let Some((size, name)) = number(rest) else { continue };
        if !name.trim().is_empty() {
            let name = name.trim().into();
            let lines = Arc::clone(&no_lines);
            functions.push(Function {
                start,
                size,
                time: 0,
                settled: u64::MAX,
                name,
                lines,
                code: None,
                unwind_table: None,
            });
            ends.push(end);
        }
    }
    if is_written_promptly(&functions, text, growth) {
        for (function, end) in functions.iter_mut().zip(ends) {
            let step = growth.partition_point(|step| step.size < end);
            match growth.get(step) {
                Some(step) => (function.time, function.settled) = (step.after, step.before),
                None => function.time = growth.last().map_or(0, |last| last.after),
            }
        }
    }
    functions
}

/// Whether each line was written before its code ran. V8 does that. Another runtime may hold lines
/// back, and the time of a write then says nothing about the code.
fn is_written_promptly(functions: &[Function], text: &str, growth: &[Growth]) -> bool {
    let is_v8 = |function: &Function| V8_PREFIXES.iter().any(|it| function.name.starts_with(it));
    // Text that was not UTF-8 has changed its length.
    let has_true_offsets = !text.contains(char::REPLACEMENT_CHARACTER);
    let has_only_grown = growth.is_sorted_by_key(|step| step.size);
    functions.iter().any(is_v8) && has_true_offsets && has_only_grown
}

/// The first word as a hexadecimal number, and the rest.
fn number(text: &str) -> Option<(u64, &str)> {
    let (word, rest) = text.trim_start().split_once(char::is_whitespace)?;
    let digits = word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")).unwrap_or(word);
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}

#[cfg(test)]
mod tests {
    use crate::jit::{ANY_TIME, Functions, Growth, Miss};

    #[test]
    fn v8_s_lines_count_from_the_time_at_which_they_were_written() {
        let growth = [
            Growth { after: 10, before: 20, size: 11 },
            Growth { after: 50, before: 60, size: 22 },
        ];
        let name = |text: &str, time| {
            let functions = Functions::from_perf_map(text, &growth);
            functions.at(0x104, time).map(|function| function.name.to_string())
        };
        let v8 = "100 8 JS:a\n100 8 JS:b\n";
        assert_eq!(name(v8, 15), Ok("JS:a".into()));
        assert_eq!(name(v8, 49), Ok("JS:a".into()));
        assert_eq!(name(v8, 55), Err(Miss::Ambiguous));
        assert_eq!(name(v8, 60), Ok("JS:b".into()));
        assert_eq!(name(v8, ANY_TIME), Err(Miss::Ambiguous));
        assert_eq!(name("100 8 py:a\n100 8 py:b\n", 49), Err(Miss::Ambiguous));
    }

    #[test]
    fn lines_are_read_as_runtimes_write_them() {
        let text =
            "# a map\n0x00001000 0X1F void A.b(int, int)\r\n\n  2000\t10  JS:*f a.js:1 \n30 4\n40";
        let read = super::parse(text, &[]);
        let read: Vec<_> = read.iter().map(|it| (it.start, it.size, &*it.name)).collect();
        assert_eq!(read, [(0x1000, 0x1f, "void A.b(int, int)"), (0x2000, 0x10, "JS:*f a.js:1")]);
    }
}
