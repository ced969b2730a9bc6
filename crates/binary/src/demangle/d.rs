//! D's names, spelt as GNU's demangler spells them. The grammar is in the language's ABI.

use super::{MAX_NAME_SIZE, before_first_dot, is_number};

const MAX_DEPTH: u32 = 200;
/// Back references can repeat a part exponentially often. This bounds the bytes that are put together.
const MAX_WORK: usize = 16 * MAX_NAME_SIZE;

/// From `a` to `w`.
const BASIC_TYPES: [&str; 23] = [
    "char",
    "bool",
    "creal",
    "double",
    "real",
    "float",
    "byte",
    "ubyte",
    "int",
    "ireal",
    "uint",
    "long",
    "ulong",
    "typeof(null)",
    "ifloat",
    "idouble",
    "cfloat",
    "cdouble",
    "short",
    "ushort",
    "wchar",
    "void",
    "dchar",
];
type Table = [(&'static str, &'static str)];
const OTHER_TYPES: &Table = &[("zi", "cent"), ("zk", "ucent"), ("Nn", "typeof(*null)")];
const MODIFIERS: &Table = &[("O", "shared"), ("Ng", "inout"), ("x", "const"), ("y", "immutable")];
const CONVENTIONS: &Table =
    &[("F", ""), ("U", "extern(C) "), ("W", "extern(Windows) "), ("R", "extern(C++) ")];
const ATTRIBUTES: &Table = &[
    ("Na", "pure "),
    ("Nb", "nothrow "),
    ("Nc", "ref "),
    ("Nd", "@property "),
    ("Ne", "@trusted "),
    ("Nf", "@safe "),
    ("Ni", "@nogc "),
    ("Nj", "return "),
    ("Nl", "scope "),
    ("Nm", "@live "),
];
const STORAGE_CLASSES: &Table = &[
    ("M", "scope "),
    ("Nk", "return "),
    ("I", "in "),
    ("J", "out "),
    ("K", "ref "),
    ("L", "lazy "),
];

pub(super) fn demangle(name: &str) -> Option<String> {
    let mangled = before_first_dot(name.strip_prefix("_D")?);
    if mangled == "main" {
        return Some("D main".into());
    }
    let mut parser = Parser { mangled, at: 0, depth: 0, work: 0 };
    let (name, _parameters) = parser.symbol()?;
    (parser.rest().is_empty() && name.len() <= MAX_NAME_SIZE).then_some(name)
}

struct Parser<'a> {
    mangled: &'a str,
    at: usize,
    depth: u32,
    work: usize,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.mangled[self.at..]
    }

    fn take(&mut self, size: usize) -> Option<&'a str> {
        let taken = self.rest().get(..size)?;
        self.at += size;
        self.work += size;
        Some(taken)
    }

    fn take_while(&mut self, fits: fn(&u8) -> bool) -> Option<&'a str> {
        self.take(self.rest().bytes().take_while(fits).count())
    }

    fn eat(&mut self, code: &str) -> bool {
        self.rest().starts_with(code) && self.take(code.len()).is_some()
    }

    fn one_of(&mut self, table: &Table) -> Option<&'static str> {
        table.iter().find(|(code, _)| self.eat(code)).map(|&(_, text)| text)
    }

    fn any_of(&mut self, table: &Table) -> Vec<&'static str> {
        std::iter::from_fn(|| self.one_of(table)).collect()
    }

    fn number(&mut self) -> Option<usize> {
        self.take_while(u8::is_ascii_digit)?.parse().ok()
    }

    /// Every cycle in the grammar passes through here.
    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        if self.depth == MAX_DEPTH || self.work > MAX_WORK {
            return None;
        }
        self.depth += 1;
        let text = parse(self);
        self.depth -= 1;
        self.work += text.as_ref()?.len();
        text
    }

    /// What `look` sees, without moving on.
    fn peek<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let at = self.at;
        let seen = look(self);
        self.at = at;
        seen
    }

    /// Reads `Q` and a distance in base 26, whose last digit is in lower case.
    fn back_reference(&mut self) -> Option<usize> {
        let origin = self.at;
        self.rest().strip_prefix('Q').and_then(|_| self.take(1))?;
        let mut distance = 0;
        while distance <= origin {
            let digit = self.take(1)?.chars().next().filter(char::is_ascii_alphabetic)?;
            distance = distance * 26 + digit.to_digit(36)? as usize - 10;
            if digit.is_ascii_lowercase() {
                return origin
                    .checked_sub(distance)
                    .filter(|&at| self.mangled.is_char_boundary(at));
            }
        }
        None
    }

    fn follow(&mut self, parse: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        let target = self.back_reference()?;
        self.peek(|parser| {
            parser.at = target;
            parser.nested(parse)
        })
    }

    /// All that follows `_D`. The parameters come apart from the name.
    fn symbol(&mut self) -> Option<(String, String)> {
        let name = self.qualified_name()?;
        if !self.eat("Z") {
            // The type of a method can be a back reference.
            self.eat("M");
            self.ty()?;
        }
        Some(name)
    }

    /// The parameters of the last part come apart from the name.
    fn qualified_name(&mut self) -> Option<(String, String)> {
        let mut name = self.nested(Self::identifier)?;
        loop {
            let parameters = self.parameters_of_part()?;
            if !self.is_at_identifier() {
                return Some((name, parameters));
            }
            name += &parameters;
            let part = self.nested(Self::identifier)?;
            if !part.is_empty() {
                name.extend([".", &part]);
            }
        }
    }

    fn is_at_identifier(&mut self) -> bool {
        let start = self.peek(Self::back_reference).unwrap_or(self.at);
        matches!(
            self.mangled.as_bytes()[start..],
            [b'0'..=b'9', ..] | [b'_', b'_', b'T' | b'U', ..]
        )
    }

    fn identifier(&mut self) -> Option<String> {
        if self.rest().starts_with('Q') {
            return self.follow(Self::identifier);
        }
        if self.eat("__T") || self.eat("__U") {
            let name = self.nested(Self::identifier)?;
            let mut arguments = Vec::new();
            while !self.eat("Z") {
                arguments.push(self.nested(Self::template_argument)?);
            }
            return Some(format!("{name}!({})", arguments.join(", ")));
        }
        if self.eat("0") {
            return Some(String::new());
        }
        let size = self.number()?;
        // Before back references, an instance of a template had a length.
        if self.rest().starts_with("__T") {
            return self.nested(Self::identifier);
        }
        let name = match self.take(size)? {
            "__ctor" => "this",
            "__dtor" => "~this",
            "__postblit" => "this(this)",
            // A made-up parent, which tells local declarations of one name apart.
            name if name.strip_prefix("__S").is_some_and(is_number) => "",
            name => name,
        };
        Some(name.into())
    }

    /// Empty if the part of a name that was just read is no function.
    fn parameters_of_part(&mut self) -> Option<String> {
        let start = self.at;
        if self.eat("M") {
            self.any_of(MODIFIERS);
        }
        if self.one_of(CONVENTIONS).is_none() {
            self.at = start;
            return Some(String::new());
        }
        self.any_of(ATTRIBUTES);
        self.parameters()
    }

    fn parameters(&mut self) -> Option<String> {
        let mut list = Vec::new();
        loop {
            let c_style = if list.is_empty() { "..." } else { ", ..." };
            if let Some(end) = self.one_of(&[("Z", ""), ("X", "..."), ("Y", c_style)]) {
                return Some(format!("({}{end})", list.join(", ")));
            }
            list.push(self.any_of(STORAGE_CLASSES).concat() + &self.ty()?);
        }
    }

    fn ty(&mut self) -> Option<String> {
        self.nested(|parser| {
            if let Some(modifier) = parser.one_of(MODIFIERS) {
                Some(format!("{modifier}({})", parser.ty()?))
            } else if parser.is_at_function() {
                Some(parser.function_type()? + "function")
            } else if parser.rest().starts_with('Q') {
                parser.follow(Self::ty)
            } else if parser.eat("Nh") {
                Some(format!("__vector({})", parser.ty()?))
            } else {
                parser.one_of(OTHER_TYPES).map(String::from).or_else(|| parser.one_letter_type())
            }
        })
    }

    fn one_letter_type(&mut self) -> Option<String> {
        Some(match self.take(1)?.as_bytes()[0] {
            b'A' => self.ty()? + "[]",
            b'B' => format!("Tuple!({})", self.list(Self::ty)?),
            b'C' | b'E' | b'I' | b'S' | b'T' => self.qualified_name()?.0,
            b'D' => {
                let modifiers = self.any_of(MODIFIERS);
                self.function_type()? + &[vec!["delegate"], modifiers].concat().join(" ")
            }
            b'G' => {
                let length = self.number()?;
                format!("{}[{length}]", self.ty()?)
            }
            b'H' => {
                let key = self.ty()?;
                format!("{}[{key}]", self.ty()?)
            }
            b'P' if self.is_at_function() => self.ty()?,
            b'P' => self.ty()? + "*",
            letter @ b'a'..=b'w' => BASIC_TYPES[usize::from(letter - b'a')].into(),
            _ => return None,
        })
    }

    fn is_at_function(&self) -> bool {
        CONVENTIONS.iter().any(|(code, _)| self.rest().starts_with(code))
    }

    fn function_type(&mut self) -> Option<String> {
        if self.rest().starts_with('Q') {
            return self.follow(Self::function_type);
        }
        let convention = self.one_of(CONVENTIONS)?;
        let attributes = self.any_of(ATTRIBUTES).concat();
        let parameters = self.parameters()?;
        Some(format!("{convention}{}{parameters} {attributes}", self.ty()?))
    }

    /// A count, and that many items.
    fn list(&mut self, item: impl Fn(&mut Self) -> Option<String>) -> Option<String> {
        let items: Option<Vec<_>> = (0..self.number()?).map(|_| self.nested(&item)).collect();
        Some(items?.join(", "))
    }

    fn template_argument(&mut self) -> Option<String> {
        // This marks an argument that matched a specialization.
        self.eat("H");
        match self.take(1)? {
            "T" => self.ty(),
            "V" => self.ty().and_then(|ty| self.value(&ty)),
            "S" => self.alias(),
            "X" => self.number().and_then(|size| self.take(size)).map(String::from),
            _ => None,
        }
    }

    fn alias(&mut self) -> Option<String> {
        let (name, parameters) =
            if self.eat("_D") { self.symbol() } else { self.qualified_name() }?;
        Some(name + &parameters)
    }

    fn value(&mut self, ty: &str) -> Option<String> {
        let untyped = |parser: &mut Self| parser.value("");
        let pair = |parser: &mut Self| Some(parser.value("")? + ":" + &parser.value("")?);
        let key = ty.strip_suffix(']').and_then(|ty| ty.rsplit('[').next());
        let is_map = key.is_some_and(|key| !key.is_empty() && !is_number(key));
        Some(match self.take(1)? {
            "n" => "null".into(),
            "i" => integer(self.take_while(u8::is_ascii_digit)?, ty)?,
            "N" => format!("-{}", integer(self.take_while(u8::is_ascii_digit)?, ty)?),
            "e" => self.float()?,
            "a" => self.string()?,
            width @ ("w" | "d") => self.string()? + width,
            "A" if is_map => format!("[{}]", self.list(pair)?),
            "A" => format!("[{}]", self.list(untyped)?),
            "S" => format!("{ty}({})", self.list(untyped)?),
            "f" => self.alias()?,
            _ => return None,
        })
    }

    fn float(&mut self) -> Option<String> {
        if let Some(name) = self.one_of(&[("NAN", "NaN"), ("INF", "Inf"), ("NINF", "-Inf")]) {
            return Some(name.into());
        }
        let sign = if self.eat("N") { "-" } else { "" };
        let (first, fraction) = self.take_while(u8::is_ascii_hexdigit)?.split_at_checked(1)?;
        let power = self.one_of(&[("PN", "p-"), ("P", "p")])?;
        Some(format!("{sign}0x{first}.{fraction}{power}{}", self.number()?))
    }

    fn string(&mut self) -> Option<String> {
        let size = self.number()?;
        self.take(1).filter(|&separator| separator == "_")?;
        let mut text = String::new();
        for _ in 0..size {
            match u8::from_str_radix(self.take(2)?, 16).ok()? {
                byte @ b' '..=b'~' => text.push(byte.into()),
                byte => text += &byte.escape_ascii().to_string(),
            }
        }
        Some(format!("\"{text}\""))
    }
}

fn integer(digits: &str, ty: &str) -> Option<String> {
    let value: u64 = digits.parse().ok()?;
    Some(match ty {
        "bool" => (value != 0).to_string(),
        "char" if (32..127).contains(&value) => format!("'{}'", char::from(value as u8)),
        "char" => format!("'\\x{value:02x}'"),
        "wchar" => format!("'\\u{value:04x}'"),
        "dchar" => format!("'\\U{value:08x}'"),
        "ubyte" | "ushort" | "uint" => format!("{value}u"),
        "long" => format!("{value}L"),
        "ulong" => format!("{value}uL"),
        _ => value.to_string(),
    })
}
