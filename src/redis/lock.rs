//! A distributed lock that picks one replica for a duty. It only saves work: no promise rests on it.

use std::time::Duration;

use serde::Serialize;
use tokio::time::sleep;

use super::{
    Redis,
    script::{pack, script},
    unique_name,
};
use crate::model::{SaleId, Unavailable};

/// With the others' tries four times a second, a dead holder is replaced within three.
const TTL: Duration = Duration::from_millis(2000);
const RENEW_EVERY: Duration = Duration::from_millis(500);

/// How long a deployment holds `redis.prefix` after its last renewal.
pub const PREFIX_LEASE_TTL: Duration = Duration::from_secs(5);

pub struct Lock {
    redis: Redis,
    key: String,
    holder: String,
    is_fit: Box<dyn Fn() -> Result<(), Unavailable> + Send + Sync>,
}

#[derive(Serialize)]
struct Call<'a> {
    holder: &'a str,
    ttl_ms: u64,
}

impl Redis {
    pub fn keeper_lock(&self, sale: &SaleId) -> Lock {
        self.lock(self.0.keys.keeper_lock(sale))
    }

    pub fn fleet_lock(&self, duty: &str) -> Lock {
        self.lock(self.0.keys.fleet_lock(duty))
    }

    /// Acquires or renews the lease on `redis.prefix`. Returns `false` if another deployment holds it.
    pub async fn renew_prefix_lease(&self, deployment_id: &str) -> Result<bool, Unavailable> {
        Lock { holder: deployment_id.into(), ..self.fleet_lock("deployment") }.set(PREFIX_LEASE_TTL).await
    }

    pub fn describe_prefix_conflict(&self) -> String {
        format!(
            "redis.prefix {:?} is in use by a deployment with another MySQL database; give each deployment its own redis.prefix",
            self.0.keys.prefix
        )
    }

    fn lock(&self, key: String) -> Lock {
        Lock { redis: self.clone(), key, holder: unique_name(), is_fit: Box::new(|| Ok(())) }
    }
}

impl Lock {
    /// While `is_fit` fails the lock is neither taken nor renewed, so it passes to a replica that can do the work.
    pub fn only_while(self, is_fit: impl Fn() -> Result<(), Unavailable> + Send + Sync + 'static) -> Self {
        Self { is_fit: Box::new(is_fit), ..self }
    }

    /// Takes the lock if it is free, and renews it if it is ours.
    pub async fn try_take(&self) -> Result<bool, Unavailable> {
        (self.is_fit)()?;
        self.set(TTL).await
    }

    /// Asks by releasing, which leaves another's lock alone and takes nothing.
    pub(super) async fn is_held_by_another(&self) -> Result<bool, Unavailable> {
        Ok(!self.set(Duration::ZERO).await?)
    }

    /// Runs `work` while renewing the lock, and then releases it. `None` if another has taken the lock meanwhile.
    ///
    /// A failed renewal does not stop the work: while a store is away for all, nobody else takes the lock either.
    pub async fn hold<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let lost = async {
            sleep(RENEW_EVERY).await;
            while self.try_take().await != Ok(false) {
                sleep(RENEW_EVERY).await;
            }
        };
        tokio::select! {
            () = lost => None,
            result = work => {
                // If this fails the lock expires by itself.
                let _ = self.set(Duration::ZERO).await;
                Some(result)
            }
        }
    }

    async fn set(&self, ttl: Duration) -> Result<bool, Unavailable> {
        let call = pack(&Call { holder: &self.holder, ttl_ms: ttl.as_millis() as u64 });
        self.redis.run(script!("lock", "allow-oom"), vec![self.key.clone()], [call]).await
    }
}
