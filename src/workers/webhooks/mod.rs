//! Delivers the event feed to one receiver, at least once. Each receiver has its own worker, so none waits for another.
//!
//! A cursor in MySQL follows each sale's feed from behind, so delivery adds nothing to a sale's transactions.

mod round;
mod sender;

use std::time::Duration;

use anyhow::Context;
use tokio::time::{Instant, sleep};

use super::{Next, Worker};
use crate::{
    config,
    model::Unavailable,
    mysql::{Lane, Lease, Mysql, Round},
    telemetry::{Backlog, metrics},
};
use sender::Sender;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const REPORT_EVERY: Duration = Duration::from_secs(5);

pub struct Webhooks {
    mysql: Mysql,
    receiver: String,
    sender: Sender,
    registered: bool,
    backlog: Backlog,
    report_at: Instant,
    /// Whether this receiver is counted in `webhook_receivers_disabled`.
    is_disabled: bool,
}

impl Webhooks {
    pub fn new(mysql: Mysql, settings: &config::Webhook) -> anyhow::Result<Self> {
        let receiver = settings.name();
        let sender = Sender::new(settings).with_context(|| format!("webhooks: no HTTP client for {receiver}"))?;
        let backlog = metrics().webhook_backlog.track();
        Ok(Self { mysql, receiver, sender, registered: false, backlog, report_at: Instant::now(), is_disabled: false })
    }

    /// Returns once the lease is lost, to another replica, a replay or the sale's deletion.
    async fn keep(&self, lease: &Lease) {
        loop {
            sleep(Lease::LENGTH / 3).await;
            if self.mysql.renew_lease(lease).await == Ok(false) {
                return;
            }
        }
    }

    fn report_disabled(&mut self, is_disabled: bool) {
        let receiver = &self.receiver;
        match (std::mem::replace(&mut self.is_disabled, is_disabled), is_disabled) {
            (false, true) => {
                metrics().webhook_receivers_disabled.inc();
                tracing::error!(receiver, "a webhook receiver responded 410 and is disabled until a replay");
            }
            (true, false) => {
                metrics().webhook_receivers_disabled.dec();
                tracing::info!(receiver, "a webhook receiver is enabled again");
            }
            _ => {}
        }
    }

    /// An outage is logged at each end, and a refused event when it first fails and when it is given up.
    fn log(&self, lease: &Lease, round: &Round) {
        let (receiver, sale, cause) = (&self.receiver, lease.sale.as_str(), round.last_error.as_deref());
        let first_failures = round.failed.iter().filter(|retry| retry.attempts == 1).count();
        match (lease.down_rounds, round.down_rounds) {
            (0, 1..) => tracing::warn!(receiver, sale, cause, "a webhook receiver is down"),
            (1.., 0) => tracing::info!(receiver, sale, "a webhook receiver is back"),
            (0, 0) if first_failures > 0 => {
                tracing::warn!(receiver, sale, cause, events = first_failures, "webhooks failed and will be retried");
            }
            _ => {}
        }
        let mut abandoned = round.failed.iter().filter(|retry| retry.due_at.is_none()).map(|retry| retry.sequence);
        if let Some(sequence) = abandoned.next() {
            tracing::error!(receiver, sale, cause, sequence, events = 1 + abandoned.count(), "webhooks were abandoned");
        }
    }
}

impl Drop for Webhooks {
    fn drop(&mut self) {
        metrics().webhook_receivers_disabled.dec_by(self.is_disabled.into());
    }
}

impl Worker for Webhooks {
    const NAME: &'static str = "webhooks";

    async fn step(&mut self) -> Result<Next, Unavailable> {
        if !self.registered {
            self.mysql.register_receiver(&self.receiver).await?;
            self.registered = true;
        }
        if self.report_at <= Instant::now() {
            // Set first, so that a count that keeps timing out cannot stop delivery.
            self.report_at = Instant::now() + REPORT_EVERY;
            let owed = self.mysql.webhook_backlog(Lane::Webhooks, &self.receiver, None).await?;
            self.backlog.set(owed.pending + owed.retrying, Duration::from_millis(owed.lag_ms));
            self.report_disabled(owed.disabled);
        }
        let Some(lease) = self.mysql.lease_webhooks(&self.receiver, round::PAGE).await? else {
            return Ok(Next::After(LOOK_EVERY));
        };
        let round = tokio::select! {
            round = Box::pin(round::run(&self.mysql, &self.sender, &lease)) => round?,
            () = self.keep(&lease) => return Ok(Next::Now),
        };
        self.mysql.finish_round(&lease, &round).await?;
        self.log(&lease, &round);
        if round.is_suspended {
            self.report_at = Instant::now();
        }
        Ok(Next::Now)
    }
}
