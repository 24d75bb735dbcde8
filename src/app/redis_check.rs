//! The startup checks of Redis: it accepts the scripts' commands, and no other deployment uses `redis.prefix`.
//!
//! An unreachable Redis fails neither. The checks are then repeated until it responds.

use std::{convert::Infallible, time::Duration};

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

use crate::{
    mysql::Mysql,
    redis::{PREFIX_LEASE_TTL, ProbeError, Redis},
    telemetry::Health,
};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct RedisCheck {
    redis: Redis,
    deployment_id: String,
    has_passed: bool,
}

impl RedisCheck {
    pub async fn run_at_startup(redis: &Redis, mysql: &Mysql) -> Result<Self> {
        let deployment_id = loop {
            match mysql.get_deployment_id().await {
                Ok(deployment_id) => break deployment_id,
                Err(_) => sleep(super::RETRY_START).await,
            }
        };
        let mut check = Self { redis: redis.clone(), deployment_id, has_passed: false };
        check.has_passed = check.run_checks().await?;
        Ok(check)
    }

    /// Completes the checks if Redis was unreachable at startup, and then renews the lease on the prefix.
    pub async fn monitor(mut self) -> Result<Infallible> {
        while !self.has_passed {
            sleep(CHECK_INTERVAL).await;
            self.has_passed = self.run_checks().await?;
        }
        // A replica that has passed never exits: a misconfigured deployment must not be able to stop a running one.
        let health = Health::new("redis_prefix");
        loop {
            sleep(CHECK_INTERVAL).await;
            match self.redis.renew_prefix_lease(&self.deployment_id).await {
                Ok(true) => health.ok(),
                Ok(false) => health.failed(self.redis.describe_prefix_conflict()),
                Err(_) => {}
            }
        }
    }

    /// Returns `false` if Redis is unavailable.
    async fn run_checks(&self) -> Result<bool> {
        match self.redis.probe_scripts().await {
            Ok(()) => {}
            Err(ProbeError::Unavailable(_)) => return Ok(false),
            Err(error) => bail!("redis.url: {error}"),
        }
        // The lease of a deployment that has stopped expires within this time.
        let deadline = Instant::now() + PREFIX_LEASE_TTL + CHECK_INTERVAL;
        loop {
            match self.redis.renew_prefix_lease(&self.deployment_id).await {
                Ok(false) if Instant::now() < deadline => sleep(CHECK_INTERVAL).await,
                Ok(false) => bail!(self.redis.describe_prefix_conflict()),
                result => return Ok(result.is_ok()),
            }
        }
    }
}
