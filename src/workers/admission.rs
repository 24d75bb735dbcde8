//! Admits people from every waiting room. Every worker replica does this, and the rooms' logs let one step win.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};

use super::{Next, Worker};
use crate::{
    cache::{Cache, CachedSale},
    model::Unavailable,
    room::Rooms,
    sync::Stores,
};

const STEP_EVERY: Duration = Duration::from_millis(100);
const SALES_AT_ONCE: usize = 4;

pub struct Admission {
    pub stores: Stores,
    pub cache: Arc<Cache>,
    pub rooms: Arc<Rooms>,
}

impl Worker for Admission {
    const NAME: &'static str = "admission";

    async fn step(&mut self) -> Result<Next, Unavailable> {
        let (rooms, stores) = (&self.rooms, &self.stores);
        let admit = |sale: Arc<CachedSale>| async move { rooms.admit(&sale, stores).await };
        let results: Vec<_> = stream::iter(self.cache.all()).map(admit).buffer_unordered(SALES_AT_ONCE).collect().await;
        results.into_iter().collect::<Result<(), _>>().map(|()| Next::After(STEP_EVERY))
    }
}
