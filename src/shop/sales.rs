//! An operator's writes. Each is committed in MySQL, and is in Redis and this replica's cache when it returns.

use std::time::Duration;

use tokio::time::timeout;

use super::Shop;
use crate::{
    model::{
        Adjustment, AdjustmentBody, Code, Cursor, Head, ItemId, Key, Ledger, Problem, Sale, SaleId, SaleSpec,
        SaleStatus, Unavailable,
    },
    mysql::{Items, Txn},
};

/// A delete waits this long for the rows to go. The sale's keeper removes the rest.
const CLEARING_WAIT: Duration = Duration::from_secs(3);

impl Shop {
    /// Creates or edits a sale, and says whether it is new. `expected` is asked about the version that is replaced.
    pub async fn put_sale(
        &self,
        id: &SaleId,
        spec: SaleSpec,
        expected: impl Fn(Option<u64>) -> bool,
    ) -> Result<(SaleStatus, bool), Problem> {
        self.check_currency(id, &spec).await?;
        let queued = self.items_with_queued_orders(id).await?;
        self.stores.mysql.register(id).await?;
        self.stores.purge(id).await?;
        let mut txn = self.stores.mysql.lock(id, Items::All).await?.ok_or(Unavailable::Mysql)?;
        let (old, was_settled) = (txn.definition().await?, txn.ledger.head.settled);
        let edited = match &old {
            _ if !expected(old.as_ref().map(|old| old.version)) => {
                Err(Problem::new(Code::PreconditionFailed, "If-Match: the sale has changed since it was read"))
            }
            Some(old) if old.spec == spec => Ok(old.clone()),
            Some(old) => txn.ledger.edit(Some(old), spec, if was_settled { Some(&[]) } else { queued.as_deref() }),
            None if was_settled => create(&mut txn.ledger, spec),
            None => Err(Unavailable::Busy.into()),
        };
        let status = self.finish_edit(txn, old.as_ref(), edited).await?;
        if was_settled && !status.settled {
            // If Redis is away, the sale's keeper loads it later.
            let _ = self.stores.ensure_loaded(id).await;
        }
        self.reread(id).await;
        Ok((status, old.is_none()))
    }

    /// A stored sale keeps a currency outside ISO 4217, and a rehearsal may copy it from that sale.
    async fn check_currency(&self, id: &SaleId, spec: &SaleSpec) -> Result<(), Problem> {
        let Err(problem) = spec.currency.check_iso_4217() else { return Ok(()) };
        let stored_ids = self.stores.mysql.find_sales_by_currency(&spec.currency).await?;
        if stored_ids.iter().any(|stored_id| stored_id == id || spec.rehearsal) { Ok(()) } else { Err(problem) }
    }

    pub async fn set_paused(&self, id: &SaleId, paused: bool) -> Result<SaleStatus, Problem> {
        let mut txn = self.stores.lock(id, Items::NONE).await?;
        let old = txn.definition().await?.ok_or_else(Problem::sale_not_found)?;
        let sale = if old.paused == paused { old.clone() } else { txn.ledger.set_paused(old.clone(), paused) };
        let status = self.finish_edit(txn, Some(&old), Ok(sale)).await?;
        self.reread(id).await;
        Ok(status)
    }

    async fn finish_edit(
        &self,
        mut txn: Txn,
        old: Option<&Sale>,
        new: Result<Sale, Problem>,
    ) -> Result<SaleStatus, Problem> {
        let sale = match new {
            Ok(sale) => sale,
            Err(problem) => {
                txn.abandon().await;
                return Err(problem);
            }
        };
        if old != Some(&sale) {
            txn.save_definition(&sale);
        }
        let status = SaleStatus { state: sale.state(txn.ledger.now), settled: txn.ledger.head.settled, sale };
        self.stores.commit(txn).await?;
        Ok(status)
    }

    pub async fn adjust(
        &self,
        id: &SaleId,
        item: ItemId,
        key: &Key,
        body: AdjustmentBody,
    ) -> Result<Adjustment, Problem> {
        let mut txn = self.stores.lock(id, Items::These(std::slice::from_ref(&item))).await?;
        let adjustment = match txn.adjustment(key).await? {
            Some(first) if (&first.item, first.delta) == (&item, body.delta) => Ok(first),
            Some(_) => Err(Problem::new(Code::IdempotencyKeyReused, "Idempotency-Key: it was used for another change")),
            None => txn.ledger.adjust(&item, body.delta, body.reason).inspect(|new| txn.remember_adjustment(key, new)),
        };
        self.stores.commit(txn).await?;
        if let Some(sale) = self.cache.get(id) {
            sale.reread_item(&item).await;
        }
        adjustment
    }

    pub async fn delete_sale(&self, id: &SaleId) -> Result<(), Problem> {
        let queued = self.items_with_queued_orders(id).await?;
        let mut txn = self.stores.lock(id, Items::NONE).await?;
        let rehearsal = txn.definition().await?.is_some_and(|sale| sale.spec.rehearsal);
        let Head { orders, settled, .. } = txn.ledger.head;
        let refusal = if orders > 0 || queued.as_ref().is_some_and(|items| !items.is_empty()) {
            Some(Problem::new(Code::SaleHasOrders, "only a rehearsal or a sale without orders can be deleted"))
        } else {
            (queued.is_none() && !settled).then(|| Unavailable::Redis.into())
        };
        if let Some(refusal) = refusal.filter(|_| !rehearsal) {
            txn.abandon().await;
            return Err(refusal);
        }
        (txn.ledger.head.deleted, txn.ledger.head.settled) = (true, false);
        txn.delete_definition();
        self.stores.commit(txn).await?;
        let _ = timeout(CLEARING_WAIT, self.stores.clear_away(id)).await;
        self.cache.reread_catalog().await;
        Ok(())
    }

    /// `None` if Redis cannot tell.
    async fn items_with_queued_orders(&self, id: &SaleId) -> Result<Option<Vec<ItemId>>, Unavailable> {
        let known = self.stores.stock(id).await?.filter(|stock| stock.backlog.is_some());
        Ok(known.map(|stock| stock.items.into_iter().filter(|item| item.queued > 0).map(|item| item.id).collect()))
    }

    async fn reread(&self, id: &SaleId) {
        self.cache.reread_catalog().await;
        if let Some(sale) = self.cache.get(id) {
            sale.reread().await;
        }
    }
}

/// The first epoch comes from the clock, so that keys left in Redis by a dropped database are older than the sale too.
fn create(ledger: &mut Ledger, spec: SaleSpec) -> Result<Sale, Problem> {
    let head = &mut ledger.head;
    head.first_epoch = (head.cursor.epoch + 1).max(ledger.now.ms() as u64);
    head.cursor = Cursor::start_of(head.first_epoch);
    (head.sequence, head.orders, head.settled, head.deleted) = (0, 0, false, false);
    ledger.edit(None, spec, Some(&[]))
}
