//! Whether a store answers. An outage's start, each new cause and its end are logged once, however many calls fail.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::{MetricType, TypedMetric};

use super::metrics;

/// One outage logs this many causes without delay, and then one new cause per `CAUSE_LOG_INTERVAL`.
const CAUSE_LOG_BURST: usize = 8;
const CAUSE_LOG_INTERVAL: Duration = Duration::from_secs(60);
const MAX_LOGGED_CAUSE_COUNT: usize = 64;

#[derive(Debug)]
struct Outage {
    started_at: Instant,
    last_logged_at: Instant,
    /// Without their digits, since ids, ports and durations vary within one cause.
    logged_causes: VecDeque<String>,
}

impl Outage {
    /// Returns whether `cause` is new and within the rate limit.
    fn record_cause(&mut self, cause: &str, now: Instant) -> bool {
        if self.logged_causes.len() >= CAUSE_LOG_BURST && now < self.last_logged_at + CAUSE_LOG_INTERVAL {
            return false;
        }
        let cause = cause.replace(|character: char| character.is_ascii_digit(), "");
        if self.logged_causes.contains(&cause) {
            return false;
        }
        self.logged_causes.truncate(MAX_LOGGED_CAUSE_COUNT - 1);
        self.logged_causes.push_front(cause);
        self.last_logged_at = now;
        true
    }
}

/// One way to a store: a pool, a connection or a cluster node. The store shows as up while all of its ways are.
#[derive(Debug)]
pub struct Health {
    store: &'static str,
    /// Mirrors `outage`, so that a call which changes nothing takes no lock.
    down: AtomicBool,
    outage: Mutex<Option<Outage>>,
    outages: Outages,
}

impl Health {
    pub fn new(store: &'static str) -> Self {
        let outages = metrics().store_outages.with(store);
        Self { store, down: AtomicBool::new(false), outage: Mutex::new(None), outages }
    }

    pub fn is_up(&self) -> bool {
        !self.down.load(Relaxed)
    }

    /// A call has failed. `cause` is logged, so it must hold no secret.
    pub fn failed(&self, cause: impl Display) {
        metrics().store_errors.with(self.store).inc();
        let cause = cause.to_string();
        let mut current = self.outage.lock();
        let now = Instant::now();
        let outage = current.get_or_insert_with(|| Outage {
            started_at: now,
            last_logged_at: now,
            logged_causes: VecDeque::new(),
        });
        let is_new_cause = outage.record_cause(&cause, now);
        if !self.down.swap(true, Relaxed) {
            self.outages.0.fetch_add(1, Relaxed);
            tracing::error!(store = self.store, %cause, "outage started");
        } else if is_new_cause {
            tracing::error!(store = self.store, %cause, "outage cause changed");
        }
    }

    /// A call has been answered.
    #[inline]
    pub fn ok(&self) {
        if !self.is_up() {
            self.answered(Instant::now());
        }
    }

    /// The same for a call that was sent at this time. One from before the outage may be heard of late, and ends none.
    pub fn answered(&self, sent: Instant) {
        if self.is_up() {
            return;
        }
        let mut current = self.outage.lock();
        if let Some(outage) = current.take_if(|outage| outage.started_at <= sent) {
            self.down.store(false, Relaxed);
            self.outages.0.fetch_sub(1, Relaxed);
            tracing::info!(
                store = self.store,
                lasted_ms = outage.started_at.elapsed().as_millis() as u64,
                "outage ended"
            );
        }
    }
}

impl Drop for Health {
    fn drop(&mut self) {
        if !self.is_up() {
            self.outages.0.fetch_sub(1, Relaxed);
        }
    }
}

/// How many ways to one store are down, shown as 1 for none and 0 for any.
#[derive(Clone, Debug, Default)]
pub(super) struct Outages(Arc<AtomicU32>);

impl TypedMetric for Outages {
    const TYPE: MetricType = MetricType::Gauge;
}

impl EncodeMetric for Outages {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_gauge(&u32::from(self.0.load(Relaxed) == 0))
    }

    fn metric_type(&self) -> MetricType {
        Self::TYPE
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use super::*;

    #[test]
    fn new_causes_are_rate_limited() {
        let now = Instant::now();
        let mut outage = Outage { started_at: now, last_logged_at: now, logged_causes: VecDeque::new() };
        let mut count_logged = |now| (1..1000).filter(|length| outage.record_cause(&"x".repeat(*length), now)).count();
        assert_eq!(count_logged(now), CAUSE_LOG_BURST);
        assert_eq!(count_logged(now + CAUSE_LOG_INTERVAL / 2), 0);
        assert_eq!(count_logged(now + CAUSE_LOG_INTERVAL), 1);
    }

    #[test]
    fn an_outage_is_logged_once_at_each_end_and_shown_while_it_lasts() {
        let mut file = tempfile::tempfile().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(file.try_clone().unwrap()).finish();
        tracing::subscriber::with_default(subscriber, || {
            let health = Health::new("logged");
            health.ok();
            let before = Instant::now() - Duration::from_millis(1);
            health.failed("refused");
            health.answered(before);
            for elapsed_ms in 0..100 {
                health.failed(format_args!("timed out after {elapsed_ms} ms"));
                health.failed("refused");
            }
            health.ok();
            health.ok();
        });
        let mut log = String::new();
        file.rewind().unwrap();
        file.read_to_string(&mut log).unwrap();
        let [start, change, end] = log.lines().collect::<Vec<_>>()[..] else { panic!("not three lines: {log}") };
        assert!(start.contains("outage started") && start.contains("refused"), "{start}");
        assert!(change.contains("outage cause changed") && change.contains("timed out"), "{change}");
        assert!(end.contains("outage ended"), "{end}");

        // In the same test, since `tracing` caches for all threads whether anyone listens to a log line.
        let up = || metrics().render().contains(r#"doorbuster_store_up{store="shared"} 1"#);
        let (first, second) = (Health::new("shared"), Health::new("shared"));
        first.failed("refused");
        second.failed("refused");
        first.ok();
        assert!(!up(), "one way is still down");
        drop(second);
        assert!(up(), "a way that is gone no longer counts");
    }
}
