//! A buyer's own orders: reading them, and cancelling one.

use std::time::Duration;

use tokio::time::sleep;

use super::Shop;
use crate::{
    model::{BuyerId, BuyerOrder, Command, Order, OrderId, Problem, SaleId, Status, Unavailable},
    mysql::Lane,
};

/// A queued order is usually stored within milliseconds, so its cancellation waits a little for that.
const QUEUED_WAITS: [Duration; 3] = [Duration::from_millis(20), Duration::from_millis(100), Duration::from_millis(400)];

/// What each store has of a buyer's orders.
type Both = (Result<Vec<BuyerOrder>, Unavailable>, Result<Vec<BuyerOrder>, Unavailable>);

impl Shop {
    /// Redis first: an order leaves the queue only after MySQL has it, so it cannot slip between the two reads.
    async fn read_own(&self, sale: &SaleId, buyer: &BuyerId) -> Both {
        let settled = self.cache.get(sale).is_some_and(|sale| sale.is_settled());
        let queued = if settled { Ok(Vec::new()) } else { self.stores.redis.queued(sale, buyer).await };
        let queued = queued.map(|orders| orders.into_iter().map(BuyerOrder::without_payments).collect());
        (queued, self.stores.mysql.orders_of(Lane::Buyers, sale, &[buyer]).await)
    }

    /// One store is enough to find an order, and both are needed to say that there is none.
    pub(super) async fn find_own(
        &self,
        sale: &SaleId,
        buyer: &BuyerId,
        wanted: impl Fn(&Order) -> bool,
    ) -> Result<Option<BuyerOrder>, Unavailable> {
        let (queued, stored) = self.read_own(sale, buyer).await;
        match stored.iter().chain(&queued).flatten().find(|order| wanted(order)) {
            Some(order) => Ok(Some(order.clone())),
            None => queued.and(stored).map(|_| None),
        }
    }

    pub async fn own_order(&self, sale: &SaleId, buyer: &BuyerId, id: OrderId) -> Result<BuyerOrder, Problem> {
        self.find_own(sale, buyer, |order| order.id == id).await?.ok_or_else(Problem::order_not_found)
    }

    /// The oldest first. While Redis is away it has the stored orders, but is never empty for that reason.
    pub async fn own_orders(&self, sale: &SaleId, buyer: &BuyerId) -> Result<Vec<BuyerOrder>, Problem> {
        let (queued, stored) = self.read_own(sale, buyer).await;
        let mut orders = stored?;
        let mut queued = if orders.is_empty() { queued? } else { queued.unwrap_or_default() };
        queued.retain(|queued| orders.iter().all(|stored| stored.key != queued.key));
        orders.append(&mut queued);
        orders.sort_unstable_by_key(|order| order.id);
        Ok(orders)
    }

    /// The order is looked up first, so that guessed ids never take the sale's lock.
    pub async fn cancel_own(&self, sale: &SaleId, buyer: BuyerId, id: OrderId) -> Result<BuyerOrder, Problem> {
        let mut waits = QUEUED_WAITS.into_iter();
        let payments = loop {
            let order = self.own_order(sale, &buyer, id).await?;
            if order.status != Status::Queued {
                break order.payments;
            }
            sleep(waits.next().ok_or(Unavailable::Queued)?).await;
        };
        // `payments` cannot lack an applied payment: that would make the cancellation fail.
        let outcome = self.clerk.submit(sale, (id, Command::Cancel { by: Some(buyer), is_final: false })).await??;
        Ok(BuyerOrder { order: outcome.into_order(), payments })
    }
}
