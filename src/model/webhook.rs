//! Webhooks: when a failed delivery is tried again, and what an operator sees of them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Timestamp;

const FIRST_WAIT: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5 * 24 * 3600);

/// Whom a failed delivery speaks against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// It is down, overloaded or has moved, so other events would fail too.
    Receiver,
    /// The receiver answered and did not take this one.
    Event,
}

impl Blame {
    pub fn for_status(status: u16) -> Self {
        if matches!(status, 300..400 | 408 | 410 | 429 | 502..=504) { Self::Receiver } else { Self::Event }
    }

    /// A receiver that is down is only probed, so its events can be due often, and follow soon when it is back.
    fn longest_wait(self) -> Duration {
        Duration::from_secs(if self == Self::Receiver { 300 } else { 3600 })
    }
}

/// An event that has been set aside, so that those behind it can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    pub sequence: u64,
    pub event_at: Timestamp,
    pub attempts: u32,
    pub first_failed_at: Timestamp,
    /// `None` once it has been abandoned.
    pub due_at: Option<Timestamp>,
}

impl Retry {
    pub fn untried(sequence: u64, event_at: Timestamp, now: Timestamp) -> Self {
        Self { sequence, event_at, attempts: 0, first_failed_at: now, due_at: Some(now) }
    }

    /// `jitter` is a random number from 0 to 1.
    pub fn failed(self, blame: Blame, now: Timestamp, jitter: f64) -> Self {
        let wait = doubling_wait(self.attempts, blame.longest_wait(), jitter);
        let due_at = (now.since(self.first_failed_at) < PATIENCE).then(|| now + wait);
        Self { attempts: self.attempts + 1, due_at, ..self }
    }
}

/// From half of to all of a wait that doubles with each earlier failure.
pub fn doubling_wait(earlier_failures: u32, longest: Duration, jitter: f64) -> Duration {
    FIRST_WAIT.saturating_mul(2u32.saturating_pow(earlier_failures)).min(longest).mul_f64(0.5 + jitter / 2.0)
}

/// What one receiver is still owed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WebhookBacklog {
    pub receiver: String,
    /// Events that have not been looked at, whether or not the receiver wants their type.
    pub pending: u64,
    pub retrying: u64,
    pub abandoned: u64,
    /// The age of the oldest event that is pending or retrying.
    pub lag_ms: u64,
    pub last_error: Option<String>,
    /// The receiver responded 410. Its events are kept, and none is sent until a replay.
    #[serde(default)]
    pub disabled: bool,
    /// The end of the receiver's `Retry-After`, while that is in the future.
    pub retry_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"after": 0}))]
pub struct WebhookReplay {
    /// Every event with a greater sequence number is sent again.
    #[schema(format = "uint64")]
    pub after: u64,
    /// Every receiver, if left out.
    pub receiver: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempt_times(blame: Blame, jitter: f64) -> Vec<u64> {
        let start = Timestamp::from_ms(1_000_000);
        let next = |retry: &Retry| Some(retry.failed(blame, retry.due_at?, jitter));
        let retries = std::iter::successors(Some(Retry::untried(1, start, start)), next);
        retries.filter_map(|retry| Some(retry.due_at?.since(start).as_secs())).collect()
    }

    #[test]
    fn retries_start_within_seconds_thin_out_and_end_after_five_days() {
        assert_eq!(attempt_times(Blame::Event, 0.0)[..4], [0, 1, 3, 7]);
        assert_eq!(attempt_times(Blame::Event, 1.0)[..4], [0, 2, 6, 14]);
        for (blame, longest) in [(Blame::Event, 3600), (Blame::Receiver, 300)] {
            let times = attempt_times(blame, 1.0);
            assert_eq!(times.windows(2).map(|pair| pair[1] - pair[0]).max(), Some(longest));
            assert!((PATIENCE.as_secs()..PATIENCE.as_secs() + longest).contains(times.last().unwrap()));
        }
    }
}
