//! Where results and messages go.

mod file;
mod message;
pub mod pattern;
mod stdout;

pub use file::{
    Outfile, cannot_write, check_writable, folder_of, identity, is_same_file, with_remedy,
};
pub use message::{counted, megabytes, message, tell, tell_attr, tell_error, warn};
pub use stdout::{Output, PagerArgs, is_closed_pipe, print};
