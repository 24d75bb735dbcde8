//! Buyers who keep arriving while a test breaks things, and the judgement of what they were told.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::*;

/// More than any test's traffic buys, so that "sold out" is always a wrong answer.
pub const PLENTY: u64 = 1_000_000;

const LANES_PER_REPLICA: usize = 2;
const PAUSE: Duration = Duration::from_millis(20);

/// Each request is a new buyer's.
pub struct Traffic {
    sale: String,
    replies: Arc<Mutex<Vec<(String, Reply)>>>,
    /// Orders confirmed by each replica.
    confirmed: Vec<Arc<AtomicUsize>>,
    stop: CancellationToken,
    lanes: Vec<AbortOnDropHandle<()>>,
}

impl Traffic {
    /// The sale must have `PLENTY` of stock and no other buyers. Returns once every replica sells.
    pub async fn start(fleet: &Fleet, sale: &str) -> Self {
        let (replies, stop) = (Arc::<Mutex<Vec<_>>>::default(), CancellationToken::new());
        let (mut confirmed, mut lanes) = (Vec::new(), Vec::new());
        for node in fleet.sellers() {
            let count = confirmed.push_mut(Arc::<AtomicUsize>::default());
            for _ in 0..LANES_PER_REPLICA {
                let (api, sale, lane) = (node.api.clone(), sale.to_owned(), lanes.len());
                let (replies, count, stop) = (replies.clone(), count.clone(), stop.clone());
                lanes.push(AbortOnDropHandle::new(tokio::spawn(async move {
                    for n in (0..).take_while(|_| !stop.is_cancelled()) {
                        let buyer = format!("traffic-{lane}-{n}");
                        let reply = api.buy(&sale, &buyer).await;
                        count.fetch_add(usize::from(reply.status == 201), Ordering::Relaxed);
                        replies.lock().push((buyer, reply));
                        tokio::time::sleep(PAUSE).await;
                    }
                })));
            }
        }
        let traffic = Self { sale: sale.to_owned(), replies, confirmed, stop, lanes };
        traffic.flows().await;
        traffic
    }

    /// Waits until every replica has confirmed orders that were placed after this call.
    pub async fn flows(&self) {
        for count in &self.confirmed {
            let goal = count.load(Ordering::Relaxed) + 2 * LANES_PER_REPLICA;
            eventually("every replica to confirm orders", async || count.load(Ordering::Relaxed) >= goal).await;
        }
    }

    /// Waits for some more answers with this status.
    pub async fn meets(&self, status: u16) {
        let goal = self.count(status) + self.lanes.len();
        eventually(&format!("answers of {status}"), async || self.count(status) >= goal).await;
    }

    pub fn count(&self, status: u16) -> usize {
        self.replies.lock().iter().filter(|(_, reply)| reply.status == status).count()
    }

    /// Stops, and checks that nobody was refused, that every confirmed order stands, that a retry gives each buyer
    /// exactly one order, and that the sale closes exactly.
    pub async fn finish(self, fleet: &Fleet) {
        self.stop.cancel();
        join_all(self.lanes).await.into_iter().for_each(|lane| lane.unwrap());
        let (sale, replies, nodes) = (self.sale.as_str(), std::mem::take(&mut *self.replies.lock()), fleet.sellers());
        fleet.audited(sale).await;

        let retry = async |(n, (buyer, first)): (usize, &(String, Reply))| {
            let second = nodes[n % nodes.len()].buy_patiently(sale, buyer).await;
            match first.status {
                201 => assert_eq!((second.status, &second["id"]), (200, &first["id"]), "{second:?}"),
                202 | 503 => assert!(matches!(second.status, 200 | 201), "{first:?}, then {second:?}"),
                _ => panic!("{buyer} was told {first:?}"),
            }
            second.id()
        };
        let orders: HashSet<_> =
            stream::iter(replies.iter().enumerate()).map(retry).buffer_unordered(64).collect().await;
        assert_eq!(orders.len(), replies.len());
        fleet.audited(sale).await;
        assert_eq!(nodes[0].stock(sale).await["unpaid"], replies.len());

        let surplus = PLENTY as i64 - replies.len() as i64 - 5;
        let cut = nodes[0].restock(sale, "item", -surplus).await;
        assert!(cut.status < 300, "{cut:?}");
        fleet.close(sale).await;
    }
}
