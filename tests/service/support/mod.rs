//! What every topic's tests share. Helpers panic with the cause, so that a test reads as its scenario.

mod api;
mod certificates;
mod damage;
mod fleet;
mod http;
mod proxy;
mod receiver;
mod steps;
mod stores;
mod token;
mod traffic;

use std::time::Instant;

pub use api::{Api, cart, merged, sale};
pub use certificates::Certificates;
pub use damage::{Backup, rarely_reconciling};
pub use doorbuster::sandbox::{Settings, Signal};
pub use fleet::{Fleet, Node};
pub use http::{Call, Reply, client};
pub use proxy::{COMMIT, Proxy, Trap};
pub use receiver::{Answer, Receiver, WEBHOOK_SECRET};
pub use serde_json::{Value, json};
pub use std::time::Duration;
pub use steps::{answered, column, in_seconds, instant, item, notice, row_of, sleep_until, stored};
pub use stores::{Stores, servers};
pub use token::{token, token_with};
pub use traffic::{PLENTY, Traffic};

pub const BINARY: &str = env!("CARGO_BIN_EXE_doorbuster");

pub const BUYER_SECRET: &str = "test-buyer-secret-0123456789abcdef";
pub const ADMIN_KEY: &str = "test-admin-key-0123456789abcdef012";
pub const SHOP_KEY: &str = "test-shop-key-0123456789abcdef0123";
pub const READ_KEY: &str = "test-read-key-0123456789abcdef0123";

/// The bound on every wait. It says nothing about speed: it only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually_some(what, async || holds().await.then_some(())).await
}

pub async fn eventually_some<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} in vain for: {what}");
        tokio::time::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(100))).await;
    }
}
