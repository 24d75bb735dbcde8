//! A histogram that costs two relaxed additions. prometheus-client's own takes a mutex, which every HTTP worker would
//! share.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// What a histogram can count, as a whole number of ticks.
pub trait Sample {
    /// The buckets' inclusive upper bounds, in ticks.
    const BOUNDS: &'static [u64];
    /// Ticks in the unit that Prometheus is shown.
    const TICKS_PER_UNIT: f64;

    fn ticks(self) -> u64;
}

impl Sample for Duration {
    const BOUNDS: &'static [u64] = &[
        25, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
        2_500_000, 5_000_000, 15_000_000, 60_000_000,
    ];
    const TICKS_PER_UNIT: f64 = 1e6;

    fn ticks(self) -> u64 {
        u64::try_from(self.as_micros()).unwrap_or(u64::MAX)
    }
}

impl Sample for usize {
    const BOUNDS: &'static [u64] = &[1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096];
    const TICKS_PER_UNIT: f64 = 1.0;

    fn ticks(self) -> u64 {
        self as u64
    }
}

/// The distribution of durations or of batch sizes. Clones share their counts.
#[derive(Clone, Debug)]
pub struct Histogram<S> {
    /// One for each bound, and a last one for whatever exceeds them all.
    buckets: Arc<[AtomicU64]>,
    sum: Arc<AtomicU64>,
    sample: PhantomData<S>,
}

impl<S: Sample> Default for Histogram<S> {
    fn default() -> Self {
        let buckets = (0..=S::BOUNDS.len()).map(|_| AtomicU64::new(0)).collect();
        Self { buckets, sum: Arc::default(), sample: PhantomData }
    }
}

impl<S: Sample> Histogram<S> {
    #[inline]
    pub fn observe(&self, sample: S) {
        let ticks = sample.ticks();
        self.buckets[S::BOUNDS.partition_point(|&bound| bound < ticks)].fetch_add(1, Relaxed);
        self.sum.fetch_add(ticks, Relaxed);
    }
}

impl<S: Sample> EncodeMetric for Histogram<S> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let bounds = S::BOUNDS.iter().map(|&bound| bound as f64 / S::TICKS_PER_UNIT).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(self.buckets.iter().map(|count| count.load(Relaxed))).collect();
        // The count is derived, so that it equals the last bucket even while others observe.
        let count = buckets.iter().map(|(_, count)| count).sum();
        encoder.encode_histogram::<NoLabelSet>(self.sum.load(Relaxed) as f64 / S::TICKS_PER_UNIT, count, &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::encoding::prometheus_text::encode;
    use prometheus_client::registry::Registry;

    use super::*;

    #[test]
    fn a_sample_on_a_bound_is_counted_under_it_and_one_past_all_bounds_is_kept() {
        let (latency, mut registry, mut text) = (Histogram::default(), Registry::default(), String::new());
        registry.register("wait", "", latency.clone());
        for micros in [1_000, 1_001, 100_000_000] {
            latency.observe(Duration::from_micros(micros));
        }
        encode(&mut text, &registry).unwrap();
        for line in [
            r#"wait_bucket{le="0.0005"} 0"#,
            r#"wait_bucket{le="0.001"} 1"#,
            r#"wait_bucket{le="0.0025"} 2"#,
            r#"wait_bucket{le="60"} 2"#,
            r#"wait_bucket{le="+Inf"} 3"#,
            "wait_count 3",
            "wait_sum 100.002001",
        ] {
            assert!(text.lines().any(|found| found == line), "no {line} in {text}");
        }
    }
}
