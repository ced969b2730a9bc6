//! The code of one module's hot functions. It has a zstd frame of its own, so that only those who
//! want the code pay for it.

use std::io;

use bytes::Bytes;
use prost::Message;

use super::{compress, decompress};

/// A [`CodeSection`], compressed, with its table of contents.
#[derive(Clone, PartialEq, Message)]
pub struct PackedCode {
    /// For each function, the address of its first byte, in the terms of the module's names.
    #[prost(uint64, repeated, tag = 1)]
    pub starts: Vec<u64>,
    #[prost(bytes = "bytes", tag = 2)]
    frame: Bytes,
}

impl PackedCode {
    /// `starts` has an entry for each function of `section`.
    pub fn new(starts: Vec<u64>, section: &CodeSection) -> io::Result<Self> {
        Ok(Self { starts, frame: compress(section)?.into() })
    }

    /// `None` when it is damaged.
    pub fn unpack(&self) -> Option<CodeSection> {
        decompress(&self.frame)
    }
}

/// Functions of one module.
#[derive(Clone, PartialEq, Message)]
pub struct CodeSection {
    /// The names of functions and variables, and the paths of source files.
    #[prost(string, repeated, tag = 1)]
    pub strings: Vec<String>,
    /// The instruction set, as ELF's `e_machine`.
    #[prost(uint32, tag = 2)]
    pub machine: u32,
    /// When the binary was last written, in nanoseconds since 1970.
    #[prost(uint64, optional, tag = 3)]
    pub built: Option<u64>,
    /// In the order of [`PackedCode::starts`].
    #[prost(message, repeated, tag = 4)]
    pub functions: Vec<FunctionCode>,
    /// Those of their source files that the recorder found.
    #[prost(message, repeated, tag = 5)]
    pub sources: Vec<SourceText>,
}

/// One contiguous piece of a function, in columns, which compress well.
#[derive(Clone, PartialEq, Message)]
pub struct FunctionCode {
    /// The address that the linker gave to its first byte.
    #[prost(uint64, tag = 1)]
    pub address: u64,
    /// The machine code.
    #[prost(bytes = "vec", tag = 2)]
    pub bytes: Vec<u8>,
    /// For each run of bytes from one line, its length. The runs follow each other from byte 0.
    #[prost(uint32, repeated, tag = 3)]
    pub run_sizes: Vec<u32>,
    /// For each run, how many frames it has; 0 when its line is unknown.
    #[prost(uint32, repeated, tag = 4)]
    pub frame_counts: Vec<u32>,
    /// For each frame, innermost first, the index of its name.
    #[prost(uint32, repeated, tag = 5)]
    pub names: Vec<u32>,
    /// For each frame, 0 or one more than the index of its source path.
    #[prost(uint32, repeated, tag = 6)]
    pub files: Vec<u32>,
    /// For each frame, its line or 0.
    #[prost(uint32, repeated, tag = 7)]
    pub lines: Vec<u32>,
    /// For each named address that the code refers to, ascending, its distance from the one before.
    #[prost(uint64, repeated, tag = 8)]
    pub target_steps: Vec<u64>,
    /// For each such address, the index of its name.
    #[prost(uint32, repeated, tag = 9)]
    pub target_names: Vec<u32>,
    /// For each, its distance from its symbol.
    #[prost(uint64, repeated, tag = 10)]
    pub target_offsets: Vec<u64>,
    /// For each, 0 or one more than the start of its function, as in [`PackedCode::starts`].
    #[prost(uint64, repeated, tag = 11)]
    pub target_starts: Vec<u64>,
}

/// A source file when the recording ended, as UTF-8 with `\n` after each line.
#[derive(Clone, PartialEq, Message)]
pub struct SourceText {
    /// The index of its path.
    #[prost(uint32, tag = 1)]
    pub path: u32,
    /// The CRC-32 of the text.
    #[prost(fixed32, tag = 2)]
    pub checksum: u32,
    /// Whether it had been written after the binary.
    #[prost(bool, tag = 3)]
    pub was_newer: bool,
    /// Only after `--with-source`.
    #[prost(string, optional, tag = 4)]
    pub text: Option<String>,
}
