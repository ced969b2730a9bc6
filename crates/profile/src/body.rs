//! The machine code of functions and the text of their sources, as plain data.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

/// The most bytes in a [`Body`].
pub const LARGEST_BODY: u64 = 16 << 20;

/// One contiguous piece of a function: the code of a [`Piece`](crate::Piece).
///
/// A sample in it is at `bytes[location.symbol_offset]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Body {
    /// The function's name, as in the profile.
    pub name: String,
    /// The module's path, as in the profile.
    pub module: String,
    /// How to read the bytes.
    pub arch: Arch,
    /// The first byte's address as objdump shows it; for code without a file, its runtime address.
    pub address: u64,
    /// The first byte's [`Location::offset`](crate::Location::offset).
    pub offset: u64,
    /// The machine code.
    pub bytes: Vec<u8>,
    /// Sorted and disjoint. Bytes with neither a line nor an inlined call are in none.
    pub spans: Vec<Span>,
    /// The named places outside it that it calls, jumps to or refers to, sorted by address.
    pub targets: Vec<Target>,
    /// Where it came from, and what is known of its sources.
    pub provenance: Provenance,
}

impl Body {
    /// Whether it is an interpreted function, which has lines and no machine code.
    pub fn is_interpreted(&self) -> bool {
        self.bytes.is_empty() && !self.spans.is_empty()
    }

    /// The frames of the byte at `index`, innermost first. Empty without debug information.
    pub fn frames_at(&self, index: usize) -> &[InlineFrame] {
        let span = self.spans.get(self.spans.partition_point(|span| span.bytes.end <= index));
        span.filter(|span| span.bytes.contains(&index)).map_or(&[], |span| &span.frames)
    }

    /// What is at an address that an instruction refers to.
    pub fn target(&self, address: u64) -> Option<&Target> {
        let index = self.targets.binary_search_by_key(&address, |target| target.address).ok()?;
        Some(&self.targets[index])
    }
}

/// Stands for a register that could not be read, in a sample that the kernel did not write.
pub const UNKNOWN_REGISTER: u64 = 0xdead_7150_dead_7150;

/// An instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Arch {
    /// 64-bit x86.
    #[default]
    X86_64,
    /// 64-bit little-endian Arm.
    Arm64,
}

impl Arch {
    /// The one with this `e_machine`.
    pub fn from_elf_machine(machine: u32) -> Option<Self> {
        [Self::X86_64, Self::Arm64].into_iter().find(|arch| arch.elf_machine() == machine)
    }

    /// Its `e_machine`.
    pub fn elf_machine(self) -> u32 {
        match self {
            Self::X86_64 => 62,
            Self::Arm64 => 183,
        }
    }
}

/// A run of bytes that come from one line, through the same inlined calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// Indices into [`Body::bytes`].
    pub bytes: Range<usize>,
    /// Never empty. Innermost first; the last is the body's own function.
    pub frames: Vec<InlineFrame>,
}

/// A function and a line in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InlineFrame {
    /// Demangled.
    pub function: Arc<str>,
    /// The path in the debug information.
    pub file: Option<Arc<str>>,
    /// 0 when unknown.
    pub line: u32,
}

/// A place that an instruction refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// In the terms of [`Body::address`].
    pub address: u64,
    /// The function or variable there. A stub is `puts@plt`, and a slot of the global offset table
    /// is `puts@got`.
    pub name: Arc<str>,
    /// The distance from the start of what has that name.
    pub offset: u64,
    /// For a function of the same module, the [`Piece::start`](crate::Piece::start) of its code.
    pub start: Option<u64>,
}

/// Where a [`Body`] came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// Whether it travelled in the recording.
    pub is_stored: bool,
    /// That of its binary, or empty.
    pub build_id: Vec<u8>,
    /// When its binary was last written, if that is known.
    pub built: Option<SystemTime>,
    /// Those of its source files that the recorder found.
    pub sources: Vec<Arc<StoredSource>>,
}

/// A source file as the recorder found it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredSource {
    /// The path in the debug information.
    pub path: Arc<str>,
    /// The CRC-32 of its text.
    pub checksum: u32,
    /// Whether it had been written after the binary.
    pub was_newer: bool,
    /// Its text, after `--with-source`.
    pub text: Option<String>,
}

/// The text of a source file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// The path in the debug information.
    pub path: String,
    /// Without their endings; line 1 is at index 0. They may hold any character. There are none if
    /// the file is withheld because of `change`.
    pub lines: Vec<String>,
    /// Set when the lines may not be those that were compiled.
    pub change: Option<SourceChange>,
}

impl Source {
    /// The text of a line, counted from 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.lines.get(number.checked_sub(1)? as usize).map(String::as_str)
    }
}

/// The evidence that a source file has changed. It prints as the rest of a sentence about the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceChange {
    /// Its checksum is not the one in the recording.
    SinceRecording,
    /// It was written after the binary was.
    NewerThanBinary,
    /// Nothing shows that it is the file that was compiled.
    Unproven,
}

impl fmt::Display for SourceChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SinceRecording => "has changed since the recording",
            Self::NewerThanBinary => "is newer than the binary, and may have changed",
            Self::Unproven => "may not be the file that was compiled",
        })
    }
}

/// Why a function has no [`Body`]. It prints as a cause and, where there is one, a remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NoCode {
    /// No symbol or code range covers the address.
    NoFunction,
    /// It is not in the recording, and the module's file is not there.
    FileMissing,
    /// It is not in the recording, and the file is another build.
    FileChanged,
    /// Neither a matching vmlinux nor /proc/kcore can be read.
    KernelUnreadable,
    /// It was generated at run time, and no jitdump file has it.
    Generated,
    /// It is for a processor whose instructions tison cannot read.
    UnknownArchitecture,
    /// It is longer than [`LARGEST_BODY`].
    TooLarge,
    /// The recording's copy cannot be decoded, and there is no other.
    Damaged,
}

impl fmt::Display for NoCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoFunction => "nothing tells where the function starts and ends",
            Self::FileMissing => {
                "its code is not in the recording, and its binary was not found; give --symfs a folder that has it"
            }
            Self::FileChanged => {
                "its code is not in the recording, and its binary has changed; record again, or give --symfs a folder with the old one"
            }
            Self::KernelUnreadable => {
                "the kernel's code cannot be read; give -k the recorded kernel's vmlinux, or run as root on that kernel for /proc/kcore"
            }
            Self::Generated => {
                "its code was generated at run time; that takes its jitdump file or `tison record --with-jit-code`, and one recording rather than a job"
            }
            Self::UnknownArchitecture => "its code is neither x86-64 nor arm64",
            Self::TooLarge => "its code is longer than 16 MB",
            Self::Damaged => {
                "the recording's copy of its code is damaged, and its binary was not found; copy the recording again"
            }
        })
    }
}

impl std::error::Error for NoCode {}
