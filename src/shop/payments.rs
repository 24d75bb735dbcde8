//! What the shop does with an order: pay, cancel, extend or refund it, and settle what it owes.

use std::time::Duration;

use super::Shop;
use crate::{
    model::{
        Code, Command, OrderId, OrderRecord, Outcome, Payment, Problem, Reference, SaleId, Timestamp, Unavailable,
    },
    mysql::Items,
};

/// How far the clock that made an order's id may be from ours.
const CLOCK_SLACK: Duration = Duration::from_secs(300);

impl Shop {
    /// The answer comes only after the commit.
    pub async fn command(&self, sale: &SaleId, id: OrderId, command: Command) -> Result<Outcome, Problem> {
        match self.clerk.submit(sale, (id, command.clone())).await? {
            Err(problem) if problem.code == Code::OrderNotFound => {
                self.rule_out_queue(sale, id).await?;
                self.clerk.submit(sale, (id, command)).await?
            }
            outcome => outcome,
        }
    }

    pub async fn order_record(&self, sale: &SaleId, id: OrderId) -> Result<OrderRecord, Problem> {
        self.require(sale).await?;
        if let Some(record) = self.stores.mysql.order_record(sale, id).await? {
            return Ok(record);
        }
        self.rule_out_queue(sale, id).await?;
        self.stores.mysql.order_record(sale, id).await?.ok_or_else(Problem::order_not_found)
    }

    /// A 404 ends the shop's retries, so it is given only for an order that cannot be on its way to MySQL.
    /// Look in MySQL once more afterwards: the order may have arrived meanwhile.
    async fn rule_out_queue(&self, sale: &SaleId, id: OrderId) -> Result<(), Problem> {
        let (cached, now) = (self.cache.find(sale).await?, Timestamp::now());
        if cached.is_settled() || id.created_at() > now + CLOCK_SLACK {
            return Ok(());
        }
        let reading = self.stores.redis.read(sale, cached.offer().sale.version, &[], None).await?;
        let backlog = reading.backlog();
        let oldest = now - Duration::from_millis(backlog.age_ms) - CLOCK_SLACK;
        if !reading.state.open || (backlog.orders > 0 && id.created_at() >= oldest) {
            return Err(Unavailable::Queued.into());
        }
        Ok(())
    }

    pub async fn mark_refunded(&self, sale: &SaleId, reference: &Reference) -> Result<Payment, Problem> {
        let mut txn = self.stores.lock(sale, Items::NONE).await?;
        txn.load_payments(&[reference]).await?;
        let payment = txn.ledger.mark_refunded(reference);
        self.stores.commit(txn).await?;
        payment
    }
}
