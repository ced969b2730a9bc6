//! Colours, and what they mean.

use std::fmt;
use std::str::FromStr;

use tison_folded::{Frame, Kind};
use tison_profile::StateGroup;

use super::{Error, Imbalance};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rgb(u32);

impl Rgb {
    fn channels(self) -> [f64; 3] {
        [16, 8, 0].map(|shift| f64::from(self.0 >> shift & 0xff))
    }
}

impl fmt::Display for Rgb {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "#{:06x}", self.0)
    }
}

/// A range of colours that mean one thing. All are light enough for dark text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shades(pub u32, pub u32);

const ORANGE: Shades = Shades(0xf58a52, 0xfba862);
const PEACH: Shades = Shades(0xfbcdb4, 0xfddfc8);
const YELLOW: Shades = Shades(0xefc44f, 0xf7dc7c);
pub(super) const BLUE: Shades = Shades(0x74aae6, 0x9fc7f2);
const GREEN: Shades = Shades(0x6cc296, 0x9cdab0);
const LIME: Shades = Shades(0xa9cf5c, 0xc8e28a);
const AQUA: Shades = Shades(0x66c6d2, 0x9adfe2);
const RED: Shades = Shades(0xee7168, 0xf7998a);
const PURPLE: Shades = Shades(0xb395e3, 0xd0b5f0);
const FIRE: Shades = Shades(0xf37d50, 0xfbcb62);
const SLATE: Shades = Shades(0xa3b4cf, 0xb5c3da);
const MAUVE: Shades = Shades(0xcdbfd0, 0xdccfde);
pub(super) const GREY: Shades = Shades(0xbdbfc3, 0xc9cbce);
pub(super) const SAND: Shades = Shades(0xe6dfd1, 0xede7db);
/// Red and blue can be told apart with any common colour blindness.
const GREW: Shades = Shades(0xe9e7e4, 0xf0604d);
const SHRANK: Shades = Shades(0xe9e7e4, 0x4f97e0);

impl Shades {
    /// The colour at a position from 0 to 1.
    pub fn at(self, position: f64) -> Rgb {
        let pairs = Rgb(self.0).channels().into_iter().zip(Rgb(self.1).channels());
        Rgb(pairs
            .fold(0, |rgb, (from, to)| rgb << 8 | (from + (to - from) * position).round() as u32))
    }

    /// The colours of a change, from none to the largest.
    pub fn of_change(grew: bool) -> Self {
        if grew { GREW } else { SHRANK }
    }

    /// A name has the same shade in every graph, and most likely not its neighbour's.
    pub fn of_name(self, name: &str) -> Rgb {
        let hash = name
            .bytes()
            .fold(0u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x9e37_79b1));
        self.at(f64::from(hash) / f64::from(u32::MAX))
    }
}

/// What a frame's colour says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Meaning {
    /// Its place in the legend.
    pub order: u8,
    /// `None` when it says nothing.
    pub label: Option<&'static str>,
    pub shades: Shades,
}

/// A way to colour frames: `kind`, or one of flamegraph.pl's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Palette(Scheme);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Scheme {
    #[default]
    Kind,
    Imbalance,
    Plain(Shades),
    Language(Language),
    Chain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Language {
    Java,
    JavaScript,
    Perl,
}

const SCHEMES: [(&str, Scheme); 17] = [
    ("kind", Scheme::Kind),
    ("imbalance", Scheme::Imbalance),
    ("hot", Scheme::Plain(FIRE)),
    ("mem", Scheme::Plain(GREEN)),
    ("io", Scheme::Plain(BLUE)),
    ("wakeup", Scheme::Plain(AQUA)),
    ("chain", Scheme::Chain),
    ("java", Scheme::Language(Language::Java)),
    ("js", Scheme::Language(Language::JavaScript)),
    ("perl", Scheme::Language(Language::Perl)),
    ("red", Scheme::Plain(RED)),
    ("green", Scheme::Plain(GREEN)),
    ("blue", Scheme::Plain(BLUE)),
    ("aqua", Scheme::Plain(AQUA)),
    ("yellow", Scheme::Plain(YELLOW)),
    ("purple", Scheme::Plain(PURPLE)),
    ("orange", Scheme::Plain(ORANGE)),
];

impl FromStr for Palette {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = SCHEMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let names = || format!("one of {}", SCHEMES.map(|(name, _)| name).join(", "));
        found.map(|&(_, scheme)| Self(scheme)).ok_or_else(|| Error::Expected(names()))
    }
}

impl Palette {
    /// Whether it needs [`Options::imbalance`](super::Options::imbalance).
    pub fn shows_imbalance(self) -> bool {
        self.0 == Scheme::Imbalance
    }

    pub(super) fn meaning(self, frame: &Frame, imbalance: &Imbalance) -> Meaning {
        let (order, label, shades) = match (self.0, frame.kind) {
            (Scheme::Imbalance, _) => return imbalance.meaning(frame),
            (Scheme::Plain(_), Kind::Unknown) => {
                return Meaning { order: 0, label: None, shades: GREY };
            }
            (Scheme::Plain(shades), _) => return Meaning { order: 0, label: None, shades },
            (_, Kind::State(StateGroup::Kernel)) => (2, "kernel", BLUE),
            (_, Kind::State(StateGroup::Ready)) => (10, "waiting for a CPU", RED),
            (_, Kind::State(StateGroup::InputOutput)) => (11, "blocked on I/O", AQUA),
            (_, Kind::State(StateGroup::Lock)) => (12, "blocked on a lock", PURPLE),
            (_, Kind::State(StateGroup::Sleep)) => (13, "other waits", SLATE),
            (_, Kind::Unknown | Kind::State(StateGroup::Unknown)) => {
                (8, "truncated or unknown", GREY)
            }
            (_, Kind::Inferred) => (9, "inferred, and may be wrong", MAUVE),
            (_, Kind::Thread) => (7, "thread", SAND),
            (Scheme::Chain, _) if frame.name.ends_with("_[w]") => (1, "waker", AQUA),
            (Scheme::Chain, _) => (0, "blocked", BLUE),
            (Scheme::Kind, Kind::Application) => (0, "application", ORANGE),
            (Scheme::Kind, Kind::Library) => (1, "library", YELLOW),
            (Scheme::Kind, Kind::Kernel) => (2, "kernel", BLUE),
            (Scheme::Kind, Kind::Jit) => (3, "JIT", GREEN),
            (Scheme::Kind, Kind::Python) => (6, "Python", LIME),
            (Scheme::Kind, Kind::Inlined) => (4, "inlined", PEACH),
            (Scheme::Kind, Kind::Unmarked) => (5, UNMARKED, FIRE),
            (Scheme::Language(_), Kind::Kernel) => (3, "kernel", ORANGE),
            (Scheme::Language(_), Kind::Inlined) => (1, "inlined", AQUA),
            (Scheme::Language(language), _) if language.owns(frame) => (0, language.name(), GREEN),
            (Scheme::Language(_), _) if frame.name.contains("::") => (2, "C++", YELLOW),
            (Scheme::Language(_), _) => (4, "other", RED),
        };
        Meaning { order, label: Some(label), shades }
    }
}

/// The label of frames about which folded text says nothing.
pub(super) const UNMARKED: &str = "not marked";

impl Language {
    fn name(self) -> &'static str {
        match self {
            Self::Java => "Java",
            Self::JavaScript => "JavaScript",
            Self::Perl => "Perl",
        }
    }

    /// Where the input does not say, the spelling of the name decides.
    fn owns(self, frame: &Frame) -> bool {
        let name = &frame.name;
        match self {
            Self::Perl => name.contains("Perl") || name.contains(".pl") || name.contains(".pm"),
            _ if frame.kind != Kind::Unmarked => frame.kind == Kind::Jit,
            Self::Java => name.contains(":::") || name.contains('/') && name.contains([':', '.']),
            Self::JavaScript => name.contains(".js") || name.contains(':') && !name.contains("::"),
        }
    }
}

/// The colour behind a graph: `yellow`, `blue`, `green`, `grey` or `#rrggbb`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Background(pub(super) Rgb);

impl Default for Background {
    fn default() -> Self {
        Self(Rgb(0xfdfcfa))
    }
}

impl FromStr for Background {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let rgb = match text.to_ascii_lowercase().as_str() {
            "yellow" => Some(0xfbf8dc),
            "blue" => Some(0xe9effc),
            "green" => Some(0xe9f6e9),
            "grey" | "gray" => Some(0xf0f0f0),
            other => (other.strip_prefix('#'))
                .filter(|digits| digits.len() == 6)
                .and_then(|digits| u32::from_str_radix(digits, 16).ok()),
        };
        let expected = || Error::Expected("yellow, blue, green, grey or #rrggbb".into());
        rgb.map(|rgb| Self(Rgb(rgb))).ok_or_else(expected)
    }
}

impl Background {
    /// A colour for text on it.
    pub(super) fn ink(self) -> Rgb {
        let [red, green, blue] = self.0.channels();
        Rgb(if 0.3 * red + 0.59 * green + 0.11 * blue < 128.0 { 0xf2f2f2 } else { 0x22252a })
    }
}
