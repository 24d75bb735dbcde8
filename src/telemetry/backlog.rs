//! The length and age of queues that this replica works off. The age is worked out when it is read, so it keeps growing
//! while a worker is stuck and reports nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Queues of one kind, shown only as totals so that sales add no series. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Backlogs(Arc<Mutex<Reports>>);

#[derive(Debug, Default)]
struct Reports {
    next_id: u64,
    by_id: HashMap<u64, Option<Report>>,
}

#[derive(Debug)]
struct Report {
    length: u64,
    age: Duration,
    made: Instant,
}

impl Backlogs {
    /// Adds an empty queue, which counts until its handle is dropped.
    pub fn track(&self) -> Backlog {
        let mut reports = self.0.lock();
        let id = reports.next_id;
        reports.next_id += 1;
        reports.by_id.insert(id, None);
        Backlog { id, all: self.clone() }
    }

    pub fn queues(&self) -> usize {
        self.0.lock().by_id.len()
    }

    pub fn length(&self) -> u64 {
        self.0.lock().by_id.values().flatten().map(|report| report.length).sum()
    }

    /// How long the oldest entry of any queue has waited.
    pub fn age(&self) -> Duration {
        let reports = self.0.lock();
        reports.by_id.values().flatten().map(|report| report.age + report.made.elapsed()).max().unwrap_or_default()
    }
}

/// One queue among [`Backlogs`].
#[derive(Debug)]
pub struct Backlog {
    id: u64,
    all: Backlogs,
}

impl Backlog {
    pub fn set(&self, length: u64, age_of_oldest: Duration) {
        let report = (length > 0).then(|| Report { length, age: age_of_oldest, made: Instant::now() });
        self.all.0.lock().by_id.insert(self.id, report);
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.all.0.lock().by_id.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_add_up_and_stop_counting_when_drained_or_dropped() {
        let all = Backlogs::default();
        let (first, second) = (all.track(), all.track());
        first.set(5, Duration::from_secs(900));
        second.set(2, Duration::from_secs(1));
        assert_eq!((all.queues(), all.length()), (2, 7));
        assert!(all.age() >= Duration::from_secs(900));

        drop(first);
        assert_eq!((all.queues(), all.length()), (1, 2));
        assert!(all.age() < Duration::from_secs(900));

        second.set(0, Duration::from_secs(1));
        assert_eq!((all.queues(), all.length(), all.age()), (1, 0, Duration::ZERO));
    }
}
