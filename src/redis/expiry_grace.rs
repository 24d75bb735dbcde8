//! How a replica that cannot write to MySQL asks the workers, which still can, to suspend expiry.

use std::time::Duration;

use serde::Serialize;

use super::{
    Redis,
    script::{pack, script},
};
use crate::model::{Timestamp, Unavailable};

#[derive(Serialize)]
struct GraceRequest {
    now_ms: i64,
    grace_ms: u64,
}

impl Redis {
    /// Extends the requested grace period to at least `grace` from now, and returns its remaining duration.
    pub async fn request_expiry_grace(&self, grace: Duration) -> Result<Duration, Unavailable> {
        let request = GraceRequest { now_ms: Timestamp::now().ms(), grace_ms: grace.as_millis() as u64 };
        let keys = vec![self.0.keys.fleet_lock("expiry_grace")];
        self.run(script!("expiry_grace", "allow-oom"), keys, [pack(&request)]).await.map(Duration::from_millis)
    }

    pub async fn get_requested_expiry_grace(&self) -> Result<Duration, Unavailable> {
        self.request_expiry_grace(Duration::ZERO).await
    }
}
