//! Purchases counted by outcome, in an array: counting one looks nothing up.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;

use crate::model::Code;

/// How a purchase was answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Created,
    Queued,
    Replayed,
    Refused(Code),
}

impl Outcome {
    const ORDERS: [Self; 3] = [Self::Created, Self::Queued, Self::Replayed];

    fn all() -> impl Iterator<Item = Self> {
        Self::ORDERS.into_iter().chain(Code::ALL.iter().copied().map(Self::Refused))
    }

    fn index(self) -> usize {
        match self {
            Self::Created => 0,
            Self::Queued => 1,
            Self::Replayed => 2,
            Self::Refused(code) => Self::ORDERS.len() + code as usize,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Queued => "queued",
            Self::Replayed => "replayed",
            Self::Refused(code) => code.as_str(),
        }
    }
}

/// A counter for each [`Outcome`]. Clones share them.
#[derive(Clone, Debug)]
pub struct Purchases(Arc<[Counter]>);

impl Default for Purchases {
    fn default() -> Self {
        Self(Outcome::all().map(|_| Counter::default()).collect())
    }
}

impl Purchases {
    /// The outcomes that this replica has given since it started, and how often.
    pub fn snapshot(&self) -> BTreeMap<&'static str, u64> {
        Outcome::all().map(|outcome| (outcome.as_str(), self[outcome].get())).filter(|&(_, count)| count > 0).collect()
    }
}

impl Index<Outcome> for Purchases {
    type Output = Counter;

    #[inline]
    fn index(&self, outcome: Outcome) -> &Counter {
        &self.0[outcome.index()]
    }
}

impl EncodeMetric for Purchases {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        Outcome::all()
            .try_for_each(|outcome| self[outcome].encode(encoder.encode_family(&[("outcome", outcome.as_str())])?))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_outcome_has_a_counter_and_a_name_of_its_own() {
        let purchases = Purchases::default();
        assert!(purchases.snapshot().is_empty());
        for outcome in Outcome::all() {
            purchases[outcome].inc();
        }
        assert_eq!(purchases.snapshot().into_values().collect::<Vec<_>>(), vec![1; Outcome::all().count()]);
    }
}
