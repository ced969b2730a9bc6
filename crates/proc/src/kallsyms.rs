//! The lines of /proc/kallsyms.

/// One line.
pub struct KernelSymbol<'a> {
    /// 0 where the kernel hides it.
    pub address: u64,
    /// A letter, as `nm` prints it.
    pub kind: &'a str,
    /// Without its module.
    pub name: &'a str,
    /// In brackets.
    pub module: Option<&'a str>,
}

impl<'a> KernelSymbol<'a> {
    /// `None` for a line of another form.
    #[inline]
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split_ascii_whitespace();
        Some(Self {
            address: u64::from_str_radix(fields.next()?, 16).ok()?,
            kind: fields.next()?,
            name: fields.next()?,
            module: fields.next(),
        })
    }

    /// Whether it is code, or weak.
    pub fn is_text(&self) -> bool {
        matches!(self.kind, "t" | "T" | "w" | "W")
    }
}
