//! Exponential backoff with jitter between connection attempts.

use std::ops::RangeInclusive;
use std::time::Duration;

pub struct Backoff {
    bounds: RangeInclusive<Duration>,
    delay: Duration,
}

impl Backoff {
    pub fn new(bounds: RangeInclusive<Duration>) -> Self {
        Self { delay: *bounds.start(), bounds }
    }

    pub fn reset(&mut self) {
        self.delay = *self.bounds.start();
    }

    /// The jitter keeps a fleet's replicas from reconnecting at the same instant.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.delay.mul_f64(rand::random_range(0.75..=1.0));
        self.delay = (self.delay * 2).min(*self.bounds.end());
        delay
    }
}
