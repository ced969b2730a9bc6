//! A progress bar for long reads.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A read that ends sooner shows no progress.
const DELAY: Duration = Duration::from_millis(700);

/// Takes the position. The bar goes when this is dropped.
pub type Progress = Box<dyn Fn(u64) + Send + Sync>;

/// `None` without a terminal.
pub fn bar(counter: &str, total: u64) -> Option<Progress> {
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
