//! Where results and messages go.

mod file;
mod json;
mod message;
pub mod pattern;
mod replace;
mod spared;
mod stdout;

pub use file::{Outfile, check_writable, folder_of, identity, is_same_file};
pub use json::JsonWriter;
pub use message::{counted, megabytes, message, tell, tell_attr, tell_error, tell_limits, warn};
pub use replace::replace;
pub use spared::{find_program, spare_command};
pub use stdout::{Output, PagerArgs, is_closed_pipe, print};
pub use tison_recorder::{cannot_write, refuse_planted};
