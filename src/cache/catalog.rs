//! The task that follows MySQL's catalog: it adds, updates and drops cached sales, each with its own follower.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use foldhash::HashMap;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Cache, CachedSale, follow::follow};
use crate::model::{SaleId, Unavailable};

/// No message tells of a settled or deleted sale, so a long `cache.refresh_ms` does not slow this.
const LONGEST_REST: Duration = Duration::from_millis(500);
/// However many requests ask for a look, MySQL gets at most this pace.
const SHORTEST_REST: Duration = Duration::from_millis(5);

type Followers = HashMap<SaleId, AbortOnDropHandle<()>>;

impl Cache {
    /// Keeps the cache up to date until it is dropped.
    pub async fn run(self: Arc<Self>) -> Infallible {
        let (mut followers, mut revision) = (Followers::default(), None);
        loop {
            let look = async {
                let looked = self.look(&mut followers, &mut revision).await;
                self.catalog_known.store(looked.is_ok(), Relaxed);
            };
            self.catalog.run(look).await;
            let due = Instant::now() + self.refresh.min(LONGEST_REST);
            sleep(SHORTEST_REST).await;
            self.catalog.rest(due).await;
        }
    }

    async fn look(self: &Arc<Self>, followers: &mut Followers, seen: &mut Option<u64>) -> Result<(), Unavailable> {
        let revision = self.mysql.catalog_revision().await?;
        if *seen == Some(revision) {
            return Ok(());
        }
        let (listings, before) = (self.mysql.catalog().await?, self.sales.load_full());
        let listed = || listings.iter().filter(|listing| !listing.deleted);
        let version = |id| before.get(id).map(|sale| sale.offer().sale.version);
        let changed: Vec<_> =
            listed().filter(|sale| version(&sale.id) < Some(sale.version)).map(|sale| &sale.id).collect();
        let mut definitions: HashMap<_, _> =
            self.mysql.definitions(&changed).await?.into_iter().map(|sale| (sale.id.clone(), sale)).collect();

        let mut sales = HashMap::default();
        for listing in listed() {
            let sale = match (before.get(&listing.id), definitions.remove(&listing.id)) {
                (Some(sale), newer) => {
                    newer.into_iter().for_each(|newer| sale.learn(newer));
                    sale.set_settled(listing.settled);
                    sale.clone()
                }
                (None, Some(new)) => {
                    let sale = Arc::new(CachedSale::new(new, listing.settled, self.flags.clone()));
                    // A deleted namesake's flags may not have run out yet.
                    sale.view().item_flags.iter().for_each(|flag| self.flags.clear(flag));
                    sale.clear_flags();
                    sale
                }
                (None, None) => continue,
            };
            sales.insert(listing.id.clone(), sale);
        }
        // Published before the followers start, so that no message can fall between a first read and this.
        let sales = Arc::new(sales);
        self.sales.store(sales.clone());
        followers.retain(|id, _| sales.contains_key(id));
        for (id, sale) in sales.iter() {
            let start = || AbortOnDropHandle::new(tokio::spawn(follow(self.clone(), sale.clone())));
            followers.entry(id.clone()).or_insert_with(start);
        }
        self.unsettled.send_replace(listings.into_iter().filter(|sale| !sale.settled).map(|sale| sale.id).collect());
        *seen = Some(revision);
        Ok(())
    }
}
