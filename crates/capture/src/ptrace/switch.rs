//! Switching the sampling on and off: by the clock, and on request.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::control::wait_for_requests;
use crate::drain::Stop;
use crate::{Control, ControlStats, Error, Schedule, own_cpu_time};

/// Sets `is_on` as `schedule` says, until `stop` is raised or a request ends the run. `name` is
/// that of the event.
pub(super) fn follow(
    mut schedule: Schedule,
    name: &str,
    stop: &Stop,
    is_on: &AtomicBool,
) -> Result<ControlStats, Error> {
    let mut stats = ControlStats { mean_level: 1.0, ..ControlStats::default() };
    let mut timeline = schedule.timeline();
    let own_before = own_cpu_time();
    let start = Instant::now();
    while !stats.was_stopped {
        while let Some((_, state)) = timeline.pop_front_if(|(time, _)| *time <= start.elapsed()) {
            is_on.store(state, Ordering::SeqCst);
        }
        let edge = timeline.front().and_then(|&(time, _)| start.checked_add(time));
        let waiting = Instant::now();
        let [is_over, has_requests] =
            wait_for_requests(schedule.control.as_ref(), stop.as_fd(), edge)?;
        if is_on.load(Ordering::SeqCst) {
            stats.time_on += waiting.elapsed();
        }
        if is_over {
            break;
        }
        if !has_requests {
            continue;
        }
        let Some(requests) = schedule.control.as_mut().and_then(Control::read) else {
            schedule.control = None;
            continue;
        };
        for request in requests {
            if let Some(state) = stats.serve_for_one_event(request, name) {
                is_on.store(state, Ordering::SeqCst);
            }
            schedule.control.iter().for_each(Control::acknowledge);
        }
    }
    stats.own_time = own_cpu_time() - own_before;
    Ok(stats)
}
