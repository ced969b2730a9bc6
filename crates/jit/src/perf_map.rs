//! `/tmp/perf-PID.map`.

use std::sync::Arc;

use crate::Function;

pub(crate) fn parse(text: &str) -> Vec<Function> {
    let no_lines: Arc<[_]> = Arc::default();
    let function = |line| {
        let (start, rest) = number(line)?;
        let (size, name) = number(rest)?;
        let name = Some(name.trim()).filter(|name| !name.is_empty())?.into();
        Some(Function { start, size, time: 0, name, lines: Arc::clone(&no_lines), code: None })
    };
    text.split(['\n', '\r']).filter_map(function).collect()
}

/// The first word as a hexadecimal number, and the rest.
fn number(text: &str) -> Option<(u64, &str)> {
    let (word, rest) = text.trim_start().split_once(char::is_whitespace)?;
    let digits = word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")).unwrap_or(word);
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}

#[cfg(test)]
mod tests {
    #[test]
    fn lines_are_read_as_runtimes_write_them() {
        let text =
            "# a map\n0x00001000 0X1F void A.b(int, int)\r\n\n  2000\t10  JS:*f a.js:1 \n30 4\n40";
        let read = super::parse(text);
        let read: Vec<_> = read.iter().map(|it| (it.start, it.size, &*it.name)).collect();
        assert_eq!(read, [(0x1000, 0x1f, "void A.b(int, int)"), (0x2000, 0x10, "JS:*f a.js:1")]);
    }
}
