//! Counting a command that something else starts and waits for.

use std::time::Duration;

use anyhow::Result;
use tison_capture::{Counters, Exit, Target};
use tison_counts::Run;

use super::plan::Plan;
use super::sheet::Sheet;

/// Counters on a child that is held before its exec.
pub struct Beside<'a> {
    counters: Counters,
    sheet: Sheet<'a>,
}

impl<'a> Beside<'a> {
    pub fn open(plan: &'a Plan, pid: i32) -> Result<Self> {
        let target = Target::Launched(pid);
        let counters = Counters::open(&plan.requests, plan.counting, &target, &mut |_| {})?;
        counters.enable()?;
        Ok(Self { sheet: Sheet::new(plan, &counters, &target), counters })
    }

    pub fn read(mut self, exit: &Exit, elapsed: Duration) -> Result<Run> {
        let progress = self.counters.advance(Some(exit))?;
        Ok(self.sheet.run(&progress, elapsed.as_secs_f64(), Some(exit.cpu_time)))
    }
}
