//! Names with wildcards.

/// A name in any letter case, which may hold `*`, `?` and `[a-z]`.
#[derive(Clone, Debug)]
pub struct Pattern(Option<glob::Pattern>);

impl Pattern {
    /// A malformed pattern matches nothing.
    pub fn new(text: &str) -> Self {
        // `**` has a meaning only in paths.
        let mut letters: Vec<char> = text.to_lowercase().chars().collect();
        letters.dedup_by(|one, other| (*one, *other) == ('*', '*'));
        Self(glob::Pattern::new(&String::from_iter(letters)).ok())
    }

    /// Whether `text` holds any wildcard.
    pub fn has_wildcards(text: &str) -> bool {
        text.contains(['*', '?', '['])
    }

    /// Whether it matches the whole of `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|pattern| pattern.matches(&name.to_lowercase()))
    }
}
