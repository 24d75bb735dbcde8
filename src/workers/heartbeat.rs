//! Detects the periods in which payment notifications cannot be stored, so that expiry waits for their retries.
//!
//! An outage of the whole fleet is a gap in the heartbeat. One replica's outage leaves no gap, so that replica reports
//! it: to Redis while it lasts, and to MySQL afterwards.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Next, Worker};
use crate::{
    model::Unavailable,
    mysql::{ExpiryGrace, Mysql},
    redis::Redis,
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);
/// The fleet commits at most one heartbeat in this time.
const MIN_HEARTBEAT_AGE: Duration = Duration::from_millis(500);
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// Outlasts the time to the next report.
const MIN_REQUESTED_GRACE: Duration = Duration::from_secs(1);

struct WriteStatus {
    succeeded_at: Instant,
    has_failed: bool,
}

impl WriteStatus {
    fn get_outage_duration(&self) -> Option<Duration> {
        let elapsed = self.succeeded_at.elapsed();
        (self.has_failed || elapsed > ExpiryGrace::MAX_HEARTBEAT_GAP).then_some(elapsed)
    }
}

pub struct Heartbeat {
    mysql: Mysql,
    /// If not, this replica's own outage rejects no payment notification.
    serves_api: bool,
    status: Arc<Mutex<WriteStatus>>,
}

impl Heartbeat {
    pub fn new(mysql: Mysql, serves_api: bool) -> Self {
        let status = WriteStatus { succeeded_at: Instant::now(), has_failed: false };
        Self { mysql, serves_api, status: Arc::new(Mutex::new(status)) }
    }

    pub fn create_outage_reporter(&self, redis: Redis) -> Option<OutageReporter> {
        self.serves_api.then(|| OutageReporter { redis, status: self.status.clone() })
    }

    async fn record_heartbeat_and_outage(&self) -> Result<(), Unavailable> {
        self.mysql.record_heartbeat(MIN_HEARTBEAT_AGE, Duration::ZERO).await?;
        // Measured afterwards, since that heartbeat may itself have been blocked by the outage.
        let Some(outage) = self.status.lock().get_outage_duration() else { return Ok(()) };
        if self.serves_api {
            self.mysql.record_heartbeat(Duration::ZERO, outage).await?;
        }
        // Ends the logged `mysql_writes` outage on a replica that has nothing else to write.
        self.mysql.try_writing().await
    }
}

impl Worker for Heartbeat {
    const NAME: &'static str = "heartbeat";

    async fn step(&mut self) -> Result<Next, Unavailable> {
        let result = self.record_heartbeat_and_outage().await;
        let mut status = self.status.lock();
        match result {
            Ok(()) => *status = WriteStatus { succeeded_at: Instant::now(), has_failed: false },
            Err(_) => status.has_failed = true,
        }
        result.map(|()| Next::After(HEARTBEAT_INTERVAL))
    }
}

/// A task of its own, since the heartbeat may be blocked until its timeout.
pub struct OutageReporter {
    redis: Redis,
    status: Arc<Mutex<WriteStatus>>,
}

impl Worker for OutageReporter {
    const NAME: &'static str = "outage_reporter";

    async fn step(&mut self) -> Result<Next, Unavailable> {
        let outage = self.status.lock().get_outage_duration();
        // The limit keeps one permanently disconnected replica from suspending the fleet's expiry indefinitely.
        if let Some(duration) = outage.filter(|duration| *duration <= ExpiryGrace::MAX_DURATION) {
            self.redis.request_expiry_grace(duration.max(MIN_REQUESTED_GRACE)).await?;
        }
        Ok(Next::After(REPORT_INTERVAL))
    }
}
