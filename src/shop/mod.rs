//! What buyers, the shop and operators can do. Nothing here knows HTTP.

mod blocklist;
mod erase;
mod export;
mod orders;
mod pass;
mod payments;
mod purchase;
mod reports;
mod sales;
mod webhooks;

use std::{sync::Arc, time::Duration};

pub use export::Export;
pub use purchase::{Caller, Draft, Placed, Purchase};

use crate::{
    cache::Cache,
    config::{Settings, Webhook},
    guard::Guard,
    redis::{Batcher, Redis},
    room::Rooms,
    sync::{Clerk, Stores},
};

pub struct Shop {
    pub stores: Stores,
    pub cache: Arc<Cache>,
    pub guard: Arc<Guard>,
    pub rooms: Arc<Rooms>,
    /// How long a purchase waits for its commit.
    wait: Duration,
    /// The names of the webhooks' receivers.
    receivers: Arc<[String]>,
    clerk: Batcher<Clerk>,
    reserver: Batcher<Redis>,
}

impl Shop {
    pub fn new(stores: Stores, cache: Arc<Cache>, guard: Arc<Guard>, settings: &Settings) -> Self {
        let (wait, receivers) = (settings.orders.wait, settings.webhooks.iter().map(Webhook::name).collect());
        let (clerk, reserver) = (Batcher::new(Clerk(stores.clone())), Batcher::new(stores.redis.clone()));
        let rooms = Arc::new(Rooms::new(stores.mysql.clone(), cache.clone()));
        Self { stores, cache, guard, rooms, wait, receivers, clerk, reserver }
    }

    /// The same shop with a batcher of its own, so that an HTTP worker's purchases stay on its thread.
    pub fn for_worker(&self) -> Self {
        Self {
            stores: self.stores.clone(),
            cache: self.cache.clone(),
            guard: self.guard.clone(),
            rooms: self.rooms.clone(),
            wait: self.wait,
            receivers: self.receivers.clone(),
            clerk: self.clerk.clone(),
            reserver: Batcher::new(self.stores.redis.clone()),
        }
    }
}
