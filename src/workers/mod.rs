//! The background loops. Each is one bounded step under the same runner, which paces, backs off and stops it.

mod admission;
mod binlog;
mod expiry;
mod heartbeat;
mod keepers;
mod outcomes;
mod server_check;
mod webhooks;

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub use admission::Admission;
pub use binlog::follow_binlog;
pub use expiry::Expiry;
pub use heartbeat::Heartbeat;
pub use keepers::Keepers;
pub use outcomes::Outcomes;
pub use server_check::ServerCheck;
pub use webhooks::Webhooks;

use crate::{model::Unavailable, telemetry::metrics};

const BACK_OFF: std::ops::RangeInclusive<Duration> = Duration::from_millis(25)..=Duration::from_millis(400);

pub enum Next {
    Now,
    After(Duration),
    Done,
}

pub trait Worker: Send {
    const NAME: &'static str;

    /// It may be dropped at any await, and is called again after an error.
    fn step(&mut self) -> impl Future<Output = Result<Next, Unavailable>> + Send;

    /// Ends a rest early.
    fn woken(&mut self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// Failures are counted here and not logged: the store that failed logs its outage, once.
pub async fn run<W: Worker>(mut worker: W, stop: CancellationToken) {
    let steps = async {
        let mut back_off = *BACK_OFF.start();
        loop {
            match worker.step().await {
                Ok(Next::Done) => return,
                Ok(Next::Now) => {}
                Ok(Next::After(rest)) => drop(tokio::time::timeout(rest, worker.woken()).await),
                Err(cause) => {
                    metrics().worker_failures.with(W::NAME).inc();
                    tracing::debug!(worker = W::NAME, %cause, "a step failed");
                    sleep(back_off.mul_f64(rand::random_range(0.5..1.0))).await;
                    back_off = (back_off * 2).min(*BACK_OFF.end());
                    continue;
                }
            }
            back_off = *BACK_OFF.start();
        }
    };
    stop.run_until_cancelled(steps).await;
}
