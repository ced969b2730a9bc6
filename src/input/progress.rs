//! Messages and a progress bar while an input is read.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tison_load::{Observer, Progress, Total};

use crate::output::{message, warn};

/// A read that ends sooner shows no progress.
const DELAY: Duration = Duration::from_millis(700);

/// Writes to standard error.
pub struct Terminal;

impl Observer for Terminal {
    fn note(&self, text: &str) {
        message(text);
    }

    fn warn(&self, text: &str) {
        warn(text);
    }

    fn progress(&self, total: Total) -> Option<Progress> {
        let (counter, total) = match total {
            Total::Bytes(bytes) => ("{bytes}/{total_bytes}", bytes),
            Total::Files(files) => ("{pos}/{len} files", files),
        };
        let style = ProgressStyle::with_template(&format!("reading {{wide_bar}} {counter}"));
        let style = style.ok().filter(|_| io::stderr().is_terminal())?;
        let bar = ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear);
        let start = Instant::now();
        Some(Box::new(move |position| {
            if start.elapsed() > DELAY {
                bar.set_position(position);
            }
        }))
    }
}
