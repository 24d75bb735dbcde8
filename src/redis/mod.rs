//! Everything that speaks to Redis: one Lua script and one typed caller for each change of state.
//!
//! A call that fails or times out may still have run, so every script is safe to run twice.

mod backoff;
mod batcher;
mod changes;
mod dialer;
mod discovery;
mod expiry_grace;
mod keys;
mod link;
mod lock;
mod outcomes;
mod probe;
mod queue;
mod read;
mod rebuild;
mod record;
mod reserve;
mod script;
mod stored;
mod subscription;
mod tls;
mod topology;

use std::sync::Arc;

pub use batcher::{Batcher, Batches};
pub use changes::Applied;
pub use link::CALL_TIMEOUT;
pub use lock::{Lock, PREFIX_LEASE_TTL};
pub use outcomes::OutcomeReport;
pub use probe::{ProbeError, ServerFacts};
pub use queue::{Entry, Taken};
pub use read::{Position, Reading, SaleState, WinnersPage};
pub use rebuild::Rebuild;
pub use reserve::{Decision, Reservation};
pub use stored::Stored;
pub use subscription::Signal;

use crate::{config::Settings, model::SaleId, telemetry::Health};
use keys::Keys;
use topology::{Topology, slot_of};

/// A cheap handle. Nothing connects until it is used.
#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    keys: Keys,
    topology: Topology,
    /// Names this process in queue entries, so that their commit is announced to it alone.
    origin: String,
    max_backlog: u64,
    max_backlog_bytes: u64,
    memory: Health,
}

impl Redis {
    /// Call this on the runtime that should own the connections.
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Shared {
            keys: Keys::new(&settings.redis.prefix, &settings.cache.channel),
            topology: Topology::new(&settings.redis)?,
            origin: unique_name(),
            max_backlog: settings.orders.max_backlog,
            max_backlog_bytes: settings.orders.max_backlog_bytes,
            memory: Health::new("redis_memory"),
        })))
    }

    /// Whether an entry was queued by this process.
    pub fn is_own(&self, origin: &str) -> bool {
        origin == self.0.origin
    }

    /// The server that holds a sale, if it is known.
    pub async fn node(&self, sale: &SaleId) -> Option<String> {
        Some(self.0.topology.primary(slot_of(&self.0.keys.state(sale))).await.ok()?.link.server.to_string())
    }
}

fn unique_name() -> String {
    format!("{:016x}", rand::random::<u64>())
}
