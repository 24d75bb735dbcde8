//! Metrics with one label whose values are `&'static str`, so that no input can add a series.

use std::fmt;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::{MetricType, TypedMetric};

/// One metric for each value of a label. Clones share them.
#[derive(Clone, Debug)]
pub struct Labelled<M> {
    label: &'static str,
    family: Family<[(&'static str, &'static str); 1], M>,
}

impl<M: Clone + Default> Labelled<M> {
    /// The `known` values are shown from the start, since `increase()` misses the step that creates a series.
    pub(super) fn new(label: &'static str, known: &[&'static str]) -> Self {
        let labelled = Self { label, family: Family::default() };
        for value in known {
            labelled.with(value);
        }
        labelled
    }

    /// Takes a read lock, so a hot path keeps what this returns.
    pub fn with(&self, value: &'static str) -> M {
        self.family.get_or_create(&[(self.label, value)]).clone()
    }
}

impl<M: Default + EncodeMetric + TypedMetric> EncodeMetric for Labelled<M> {
    fn encode(&self, encoder: MetricEncoder) -> fmt::Result {
        self.family.encode(encoder)
    }

    fn metric_type(&self) -> MetricType {
        M::TYPE
    }
}
