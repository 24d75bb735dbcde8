//! Liveness, readiness and metrics. None of them asks a store: an outage must not empty the balancer.

use std::{
    sync::atomic::{AtomicU8, Ordering::Relaxed},
    time::Duration,
};

use actix_web::HttpResponse;
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::answer::{Answer, ok};
use crate::{
    model::{Code, Problem},
    telemetry::{METRICS_CONTENT_TYPE, metrics},
};

/// A start that takes longer is held up by MySQL, and buyers are then owed a quick 503.
const USUAL_START: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    Ready,
    Draining,
}

#[derive(Debug)]
pub struct Lifecycle {
    phase: AtomicU8,
    launched: Instant,
    started: CancellationToken,
}

impl Lifecycle {
    pub fn starting() -> Self {
        Self {
            phase: AtomicU8::new(Phase::Starting as u8),
            launched: Instant::now(),
            started: CancellationToken::new(),
        }
    }

    pub fn phase(&self) -> Phase {
        [Phase::Starting, Phase::Ready, Phase::Draining][usize::from(self.phase.load(Relaxed))]
    }

    /// Phases only go forward.
    pub fn enter(&self, phase: Phase) {
        self.phase.fetch_max(phase as u8, Relaxed);
        self.started.cancel();
    }

    /// For a request from a balancer that does not ask for readiness, and so sends it as soon as the port is open.
    pub(super) async fn await_start(&self) {
        if self.phase() == Phase::Starting {
            let _ = Box::pin(timeout_at(self.launched + USUAL_START, self.started.cancelled())).await;
        }
    }

    /// The answer, if `path` is a probe's.
    pub(super) fn probe(&self, path: &str) -> Option<Answer> {
        Some(match (path, self.phase()) {
            ("/healthz", _) => ok(&json!({"status": "alive"})),
            ("/readyz", Phase::Ready) => ok(&json!({"status": "ready"})),
            ("/readyz", Phase::Starting) => Err(Problem::new(Code::Unavailable, "this replica is starting")),
            ("/readyz", Phase::Draining) => Err(Problem::new(Code::Unavailable, "this replica is stopping")),
            _ => return None,
        })
    }
}

pub fn render_metrics() -> HttpResponse {
    HttpResponse::Ok().content_type(METRICS_CONTENT_TYPE).body(metrics().render())
}
