//! Runs payments, cancellations, extensions and refunds in batches, since they share the sale's lock with the writer.

use std::time::Duration;

use super::Stores;
use crate::{
    model::{Command, OrderId, Outcome, Problem, SaleId, Status, Unavailable},
    mysql::{Items, Txn},
    redis::Batches,
    telemetry::metrics,
};

const MAX_COMMANDS: usize = 512;

pub struct Clerk(pub Stores);

impl Batches for Clerk {
    type Line = SaleId;
    type Request = (OrderId, Command);
    type Reply = Result<Outcome, Problem>;

    const NAME: &'static str = "command_batcher";
    const MAX_WAITING: usize = 8192;
    const MAX_WAIT: Duration = Duration::from_secs(3);

    fn take<'a>(&self, waiting: impl Iterator<Item = &'a Self::Request>) -> usize {
        waiting.take(MAX_COMMANDS).count()
    }

    async fn call(&self, sale: &SaleId, commands: Vec<Self::Request>) -> Result<Vec<Self::Reply>, Unavailable> {
        let Some(mut txn) = self.0.lock_if_there(sale, Items::NONE).await? else {
            return Ok(vec![Err(Problem::sale_not_found()); commands.len()]);
        };
        load(&mut txn, &commands).await?;
        metrics().command_batch.observe(commands.len());
        let replies = commands.into_iter().map(|(order, command)| txn.ledger.run(order, command)).collect();
        let ledger = &txn.ledger;
        let paid: Vec<_> = ledger.effects.new_payments.iter().map(|new| ledger.payments[new].outcome).collect();
        self.0.commit_batch(txn).await?;
        for outcome in paid {
            metrics().payments.with(outcome.as_str()).inc();
        }
        Ok(replies)
    }
}

async fn load(txn: &mut Txn, commands: &[(OrderId, Command)]) -> Result<(), Unavailable> {
    let notices = || {
        commands.iter().filter_map(|(order, command)| match command {
            Command::Pay(notice) => Some((*order, &notice.reference)),
            _ => None,
        })
    };
    txn.load_payments(&notices().map(|(_, reference)| reference).collect::<Vec<_>>()).await?;
    txn.load_orders(&commands.iter().map(|(order, _)| *order).collect::<Vec<_>>()).await?;
    // A payment is late if its order is dead, or is about to be cancelled in this very batch.
    let cancels = commands.iter().any(|(_, command)| matches!(command, Command::Cancel { .. }));
    let late = notices().filter_map(|(order, _)| txn.ledger.order(order));
    let late = late.filter(|order| cancels || matches!(order.status, Status::Cancelled | Status::Expired));
    let (late_order_ids, buyers): (Vec<_>, Vec<_>) = late.map(|order| (order.id, order.buyer.clone())).unzip();
    txn.load_late_payment_denials(&late_order_ids).await?;
    txn.load_orders_of(&buyers.iter().collect::<Vec<_>>()).await?;
    txn.lock_ordered_items().await
}
