//! The pace of a task that re-reads something: on a timer, when nudged, and never twice for one burst of nudges.

use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout, timeout_at},
};

/// A request waits no longer than this for a round, whatever the store does.
const MAX_WAIT: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct Rounds {
    nudged: Notify,
    asked: AtomicU64,
    started: AtomicU64,
    finished: watch::Sender<u64>,
}

impl Rounds {
    /// Asks for a round that starts after now.
    pub fn nudge(&self) {
        self.asked.fetch_max(self.started.load(SeqCst) + 1, SeqCst);
        self.nudged.notify_one();
    }

    /// Waits for every round that has been asked for.
    pub async fn caught_up(&self) {
        let asked = self.asked.load(SeqCst);
        let _ = timeout(MAX_WAIT, self.finished.subscribe().wait_for(|finished| *finished >= asked)).await;
    }

    pub async fn fresh(&self) {
        self.nudge();
        self.caught_up().await;
    }

    /// For the task: runs one round.
    pub async fn run<T>(&self, round: impl Future<Output = T>) -> T {
        let number = self.started.fetch_add(1, SeqCst) + 1;
        let result = round.await;
        self.finished.send_replace(number);
        result
    }

    /// For the task: waits until `due` or a nudge.
    pub async fn rest(&self, due: Instant) {
        let _ = timeout_at(due, self.nudged.notified()).await;
    }
}
