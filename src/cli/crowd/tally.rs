//! What the crowd's buyers saw: how each purchase ended, how long it took, and what became of the winners.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use hdrhistogram::Histogram;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::{
    cli::output::{Table, grouped},
    model::{Check, Code, PaymentOutcome},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Ordered,
    Refused(Code),
    LineClosed,
    LeftTheLine,
    GaveUp,
    NotUnderstood,
}

impl Ending {
    fn name(self) -> &'static str {
        match self {
            Self::Ordered => "ordered",
            Self::Refused(code) => code.as_str(),
            Self::LineClosed => "line_closed",
            Self::LeftTheLine => "left_the_line",
            Self::GaveUp => "gave_up",
            Self::NotUnderstood => "not_understood",
        }
    }

    /// Whether a healthy sale ends some purchases this way.
    fn is_expected(self) -> bool {
        matches!(
            self,
            Self::Ordered | Self::LineClosed | Self::LeftTheLine | Self::Refused(Code::SoldOut | Code::OrderFailed)
        )
    }
}

/// Why a buyer had to ask again.
#[derive(Clone, Copy, Debug)]
pub enum Miss {
    Refused(Code),
    NoAnswer,
    Queued,
    InLine,
}

/// The answers to one wave of buyers.
#[derive(Default)]
pub struct Answers {
    /// Microseconds from when a buyer was due, or got their pass, to the final answer, retries included.
    waits: BTreeMap<Ending, Histogram<u64>>,
    retries: BTreeMap<&'static str, u64>,
    pub took: Duration,
}

impl Answers {
    pub(super) fn ended(&mut self, ending: Ending, wait: Duration) {
        let waits = self.waits.entry(ending).or_insert_with(|| Histogram::new(3).expect("3 digits are in range"));
        waits.record(wait.as_micros() as u64).expect("the histogram grows as needed");
    }

    pub(super) fn retried(&mut self, miss: Miss) {
        let cause = match miss {
            Miss::Refused(code) => code.as_str(),
            Miss::NoAnswer => "no_answer",
            Miss::Queued => "queued",
            Miss::InLine => "in_line",
        };
        *self.retries.entry(cause).or_default() += 1;
    }

    pub(super) fn unexpected(&self) -> impl Iterator<Item = String> {
        let unexpected = self.waits.iter().filter(|(ending, _)| !ending.is_expected());
        unexpected.map(|(ending, waits)| format!("{} ended as {}", grouped(waits.len()), ending.name()))
    }

    pub fn was_rate_limited(&self) -> bool {
        self.retries.contains_key(Code::RateLimited.as_str())
    }

    pub fn orders(&self) -> u64 {
        self.waits.get(&Ending::Ordered).map_or(0, Histogram::len)
    }

    fn buyers(&self) -> u64 {
        self.waits.values().map(Histogram::len).sum()
    }

    fn per_second(&self) -> u64 {
        (self.buyers() as f64 / self.took.as_secs_f64()).round() as u64
    }
}

fn milliseconds(waits: &Histogram<u64>) -> [f64; 3] {
    [0.5, 0.99, 1.0].map(|quantile| waits.value_at_quantile(quantile) as f64 / 1000.0)
}

impl fmt::Display for Answers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.waits.iter().map(|(ending, waits)| {
            let [median, p99, longest] = milliseconds(waits).map(|ms| format!("{ms:.1} ms"));
            [ending.name().into(), grouped(waits.len()), median, p99, longest]
        });
        writeln!(f, "{}", Table::new(["outcome", ">buyers", ">median", ">p99", ">longest"], rows))?;
        write!(f, "  answered in {:.2} s, {} a second", self.took.as_secs_f64(), grouped(self.per_second()))?;
        let retries: Vec<_> =
            self.retries.iter().map(|(cause, count)| format!("{} {cause}", grouped(*count))).collect();
        if retries.is_empty() { Ok(()) } else { write!(f, "; asked again after {}", retries.join(", ")) }
    }
}

impl Serialize for Answers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let outcomes = self.waits.iter().map(|(ending, waits)| {
            let [median, p99, longest] = milliseconds(waits);
            (ending.name(), json!({"buyers": waits.len(), "p50_ms": median, "p99_ms": p99, "max_ms": longest}))
        });
        let report = json!({
            "buyers": self.buyers(),
            "took_ms": self.took.as_millis() as u64,
            "answered_per_s": self.per_second(),
            "outcomes": outcomes.collect::<BTreeMap<_, _>>(),
            "retries": self.retries,
        });
        report.serialize(serializer)
    }
}

/// What the winners did, in orders. Each order is one unit.
#[derive(Default, Serialize)]
pub struct Payments {
    paid: u64,
    paid_late: u64,
    refund_due: u64,
    pub(super) abandoned: u64,
    /// Notices that never got an outcome, and so may or may not have paid.
    unanswered: u64,
    /// How those ended.
    #[serde(skip)]
    endings: BTreeSet<&'static str>,
    #[serde(skip)]
    retries: Retries,
}

#[derive(Default)]
struct Retries {
    same_order: u64,
    other_order: u64,
    no_order: u64,
}

impl Payments {
    pub(super) fn paid(&mut self, outcome: Result<PaymentOutcome, Ending>, late: bool) {
        *match outcome {
            Ok(PaymentOutcome::Applied) if late => &mut self.paid_late,
            Ok(PaymentOutcome::Applied) => &mut self.paid,
            Ok(PaymentOutcome::RefundDue | PaymentOutcome::Refunded) => &mut self.refund_due,
            Err(ending) => {
                self.endings.insert(ending.name());
                &mut self.unanswered
            }
        } += 1;
    }

    pub(super) fn retried(&mut self, same_order: Option<bool>) {
        *match same_order {
            Some(true) => &mut self.retries.same_order,
            Some(false) => &mut self.retries.other_order,
            None => &mut self.retries.no_order,
        } += 1;
    }

    pub(super) fn check_retries(&self) -> Check {
        let Retries { same_order, other_order, no_order } = self.retries;
        let mut detail = format!("{} winners sent their purchase again and got the same order", grouped(same_order));
        if other_order + no_order > 0 {
            detail += &format!("; {other_order} got another order, and {no_order} got none");
        }
        Check { name: "crowd_retries".into(), ok: other_order + no_order == 0, detail }
    }

    pub(super) fn check_paid(&self, units: i64) -> Check {
        let told = self.paid + self.paid_late;
        let mut detail =
            format!("{} buyers were told that they paid; {} units are paid", grouped(told), grouped(units));
        if self.unanswered > 0 {
            let endings = Vec::from_iter(self.endings.iter().copied()).join(", ");
            detail += &format!("; {} payments got no outcome ({endings})", grouped(self.unanswered));
        }
        Check { name: "crowd_paid".into(), ok: self.unanswered == 0 && told as i64 == units, detail }
    }
}

impl fmt::Display for Payments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = [
            ("paid", self.paid),
            ("paid late and got the unit back", self.paid_late),
            ("paid too late: refund due", self.refund_due),
            ("never paid", self.abandoned),
            ("payment got no outcome", self.unanswered),
        ];
        let rows = rows.into_iter().filter(|(_, count)| *count > 0).map(|(what, count)| [what.into(), grouped(count)]);
        Table::new(["winners", ">orders"], rows).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crowds_own_checks_can_fail() {
        let mut payments = Payments::default();
        payments.paid(Ok(PaymentOutcome::Applied), false);
        payments.paid(Ok(PaymentOutcome::RefundDue), true);
        payments.retried(Some(true));
        assert!(payments.check_paid(1).ok && payments.check_retries().ok);
        assert!(!payments.check_paid(0).ok && !payments.check_paid(2).ok);
        payments.retried(Some(false));
        assert!(!payments.check_retries().ok);
        payments.paid(Err(Ending::Refused(Code::OrderNotFound)), false);
        let check = payments.check_paid(1);
        assert!(!check.ok && check.detail.contains("order_not_found"), "{check:?}");
    }
}
