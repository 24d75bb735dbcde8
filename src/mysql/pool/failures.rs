//! Classifies failed steps, and decides which of them amount to an outage.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use mysql_async::Error;
use parking_lot::Mutex;

use super::Lane;
use crate::telemetry::{Health, metrics};

const WARNING_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Failure {
    LockWait,
    ReadOnly,
    /// The server cannot store anything, or the account lacks a privilege.
    WritesRejected,
    /// Any other SQL error, which says nothing about other statements or connections.
    Statement,
    Disconnected,
    Timeout,
}

impl Failure {
    pub fn classify(error: &Error) -> Self {
        let Error::Server(error) = error else { return Self::Disconnected };
        match error.code {
            // Lock wait timeout; deadlock.
            1205 | 1213 => Self::LockWait,
            // `read_only`; a read-only transaction; `innodb_read_only` (three codes).
            1290 | 1792 | 1036 | 1836 | 1874 => Self::ReadOnly,
            // File write (two codes); disk full; storage engine; table full; commit; binlog (two); replication hook.
            3 | 1026 | 1021 | 1030 | 1114 | 1180 | 1598 | 1665 | 3100 => Self::WritesRejected,
            // Access denied to a database, a table or a column; an account's resource limit.
            1044 | 1142 | 1143 | 1226 => Self::WritesRejected,
            // Galera node not ready; shutdown; connection killed; idle timeout.
            1047 | 1053 | 1927 | 4031 => Self::Disconnected,
            _ => Self::Statement,
        }
    }
}

pub struct ServerHealth {
    pub reachable: Health,
    /// Apart from `reachable`, since a read-only or full server still answers reads.
    writable: Health,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    responded_at: Option<Instant>,
    warned_at: Option<Instant>,
    failed_since_response: bool,
    timed_out_since_write: bool,
}

impl ServerHealth {
    pub fn new() -> Self {
        Self { reachable: Health::new("mysql"), writable: Health::new("mysql_writes"), history: Mutex::default() }
    }

    pub fn record_response(&self, sent_at: Instant) {
        self.reachable.answered(sent_at);
        let mut history = self.history.lock();
        history.responded_at = Some(Instant::now());
        history.failed_since_response = false;
    }

    pub fn record_write(&self, sent_at: Instant) {
        self.writable.answered(sent_at);
        self.history.lock().timed_out_since_write = false;
    }

    /// A step without a response starts an outage only if it is the second in a row and no other step got a response
    /// while it ran. If others did, the second timeout of a write with no write in between starts a write outage.
    pub fn record_failure(&self, failure: Failure, lane: Lane, sent_at: Instant, cause: impl Display) {
        let mut history = self.history.lock();
        match failure {
            Failure::LockWait => {
                metrics().bounds_passed.with("mysql_lock_wait").inc();
                return;
            }
            Failure::ReadOnly | Failure::WritesRejected => return self.writable.failed(cause),
            Failure::Statement => {}
            Failure::Disconnected | Failure::Timeout => {
                let is_repeated = std::mem::replace(&mut history.failed_since_response, true);
                let is_responsive = history.responded_at > Some(sent_at);
                if is_repeated && !is_responsive {
                    return self.reachable.failed(cause);
                }
                let is_stalled_write = is_responsive && failure == Failure::Timeout && matches!(lane, Lane::Writes);
                if is_stalled_write && std::mem::replace(&mut history.timed_out_since_write, true) {
                    return self.writable.failed(cause);
                }
            }
        }
        metrics().store_errors.with("mysql").inc();
        if history.warned_at.is_none_or(|warned_at| warned_at.elapsed() > WARNING_INTERVAL) {
            history.warned_at = Some(Instant::now());
            tracing::warn!(pool = ?lane, %cause, "a MySQL statement failed");
        }
    }
}
