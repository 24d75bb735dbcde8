//! Adds this replica's purchase outcomes to the fleet's: one call a second at most, and none while it is idle.

use std::{collections::BTreeMap, time::Duration};

use super::{Next, Worker};
use crate::{
    model::Unavailable,
    redis::{OutcomeReport, Redis},
    telemetry::metrics,
};

const EVERY: Duration = Duration::from_secs(1);

pub struct Outcomes {
    redis: Redis,
    /// The counters as they stood at the last report.
    reported: BTreeMap<&'static str, u64>,
    /// It is sent unchanged until Redis has answered, since a call that failed may have run.
    report: OutcomeReport,
}

impl Outcomes {
    pub fn new(redis: Redis) -> Self {
        Self { redis, reported: BTreeMap::new(), report: OutcomeReport::default() }
    }
}

impl Worker for Outcomes {
    const NAME: &'static str = "outcomes";

    async fn step(&mut self) -> Result<Next, Unavailable> {
        if self.report.counts.is_empty() {
            let now = metrics().purchases.snapshot();
            let new = now.iter().map(|(&outcome, count)| (outcome, count - self.reported.get(outcome).unwrap_or(&0)));
            let counts = new.filter(|&(_, count)| count > 0).collect();
            (self.report, self.reported) = (OutcomeReport { number: self.report.number + 1, counts }, now);
        }
        if !self.report.counts.is_empty() {
            self.redis.add_outcomes(&self.report).await?;
            self.report.counts.clear();
        }
        Ok(Next::After(EVERY))
    }
}
