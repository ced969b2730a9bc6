//! What limits a profile, on standard error, for output that may never show it.

use tison_profile::Quality;
use tison_views::limits::Limits;

use crate::output::{message, warn};

pub fn tell_limits(quality: &Quality) {
    let limits = Limits::new(quality, Vec::new());
    limits.figures.iter().for_each(message);
    limits.warnings.iter().for_each(warn);
}
