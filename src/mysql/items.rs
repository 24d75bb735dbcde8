//! The rows of `sale_items`, and the adjustments that are remembered under their keys.

use std::num::NonZeroU32;

use super::{
    IfLocked, Lane, Mysql, Txn,
    sql::{Fields, Literal, Statements, list},
};
use crate::model::{Adjustment, Counts, ItemId, ItemRow, Key, Ledger, SaleId, Unavailable};

pub(super) const COLUMNS: &str = "i.item_id, i.total, i.ordered, i.paid, i.announced, i.limit_per_buyer, i.has_orders";

/// Which of a sale's items to lock.
#[derive(Clone, Copy)]
pub enum Items<'a> {
    All,
    These(&'a [ItemId]),
}

impl Items<'_> {
    pub const NONE: Self = Self::These(&[]);

    pub(super) fn are_in(self, ledger: &Ledger) -> bool {
        matches!(self, Self::These(ids) if ids.iter().all(|id| ledger.items.contains_key(id)))
    }
}

/// Each row is what [`read`] takes, and then its sale.
pub(super) fn lock(statements: &mut Statements, wanted: &[(&SaleId, Items)], if_locked: IfLocked) {
    let condition = |(sale, items): &(&SaleId, Items)| match items {
        Items::All => Some(format!("sale_id = {}", sale.sql())),
        Items::These([]) => None,
        Items::These(ids) => Some(format!("sale_id = {} AND item_id IN ({})", sale.sql(), list(ids))),
    };
    let any = wanted.iter().filter_map(condition).collect::<Vec<_>>().join(" OR ");
    if !any.is_empty() {
        let locking = if_locked.clause();
        statements.add(format_args!(
            "SELECT {COLUMNS}, sale_id FROM sale_items i FORCE INDEX (PRIMARY) WHERE {any} {locking}"
        ));
    }
}

pub(super) fn save(closing: &mut Statements, ledgers: &[Ledger]) {
    let mut kept = Vec::new();
    for ledger in ledgers {
        let (sale, mut removed) = (ledger.head.sale.sql(), Vec::new());
        for id in &ledger.effects.items {
            let Some(ItemRow { counts, announced, limit_per_buyer, has_orders }) = ledger.items.get(id) else {
                removed.push(id);
                continue;
            };
            let (Counts { total, ordered, paid }, highest) = (counts, limit_per_buyer.unwrap_or(NonZeroU32::MAX));
            let (id, limit) = (id.sql(), limit_per_buyer.sql());
            kept.push(format!("({sale},{id},{total},{announced},{ordered},{paid},{limit},{highest},{has_orders})"));
        }
        if !removed.is_empty() {
            closing
                .add(format_args!("DELETE FROM sale_items WHERE sale_id = {sale} AND item_id IN ({})", list(&removed)));
        }
    }
    closing.add_rows(
        "INSERT INTO sale_items \
         (sale_id, item_id, total, announced, ordered, paid, limit_per_buyer, highest_limit, has_orders) VALUES",
        kept,
        "ON DUPLICATE KEY UPDATE total = VALUES(total), announced = VALUES(announced), ordered = VALUES(ordered), \
         paid = VALUES(paid), limit_per_buyer = VALUES(limit_per_buyer), \
         highest_limit = GREATEST(highest_limit, VALUES(highest_limit)), has_orders = VALUES(has_orders)",
    );
}

pub(super) fn read(fields: &mut Fields) -> Option<(ItemId, ItemRow)> {
    let id = fields.parse()?;
    let counts = Counts { total: fields.get()?, ordered: fields.get()?, paid: fields.get()? };
    let announced = fields.get()?;
    let limit_per_buyer = fields.get::<Option<u32>>()?.and_then(NonZeroU32::new);
    Some((id, ItemRow { counts, announced, limit_per_buyer, has_orders: fields.get()? }))
}

impl Txn {
    /// Locks the items of every order that the ledger holds.
    pub async fn lock_ordered_items(&mut self) -> Result<(), Unavailable> {
        let ids = crate::model::items_of(self.ledger.orders());
        if ids.is_empty() {
            return Ok(());
        }
        let mut statements = Statements::default();
        lock(&mut statements, &[(&self.ledger.locked.sale, Items::These(&ids))], IfLocked::Wait);
        let ledger = &mut self.ledger;
        self.session.stream(&statements, |_, fields| read(fields).map(|(id, row)| ledger.load_item(id, row))).await
    }

    pub async fn adjustment(&mut self, key: &Key) -> Result<Option<Adjustment>, Unavailable> {
        let (sale, key) = (&self.ledger.locked.sale, key);
        let sql =
            format!("SELECT body FROM adjustments WHERE sale_id = {} AND idempotency_key = {}", sale.sql(), key.sql());
        Ok(self.session.query(sql, Fields::json).await?.pop())
    }

    pub fn remember_adjustment(&mut self, key: &Key, adjustment: &Adjustment) {
        let body = serialize_adjustment(adjustment);
        let sale = self.ledger.locked.sale.sql().to_string();
        self.closing.add(format_args!(
            "INSERT INTO adjustments VALUES ({sale}, {}, {})",
            key.sql(),
            body.as_str().sql()
        ));
    }
}

fn serialize_adjustment(adjustment: &Adjustment) -> String {
    serde_json::to_string(adjustment).expect("an adjustment has only string keys")
}

impl Mysql {
    /// Passes each reason that has an `@` to `redact`, and stores the result, if any, in the adjustment and its event.
    pub async fn redact_adjustment_reasons(&self, redact: impl Fn(&str) -> Option<String>) -> Result<(), Unavailable> {
        let read_redacted = |fields: &mut Fields| {
            let row_key: String = fields.get()?;
            let adjustment: Adjustment = fields.json()?;
            Some(redact(&adjustment.reason).map(|reason| (row_key, Adjustment { reason, ..adjustment })))
        };
        let sql = "SELECT idempotency_key, body FROM adjustments WHERE body LIKE '%@%'";
        let adjustments = self.query(Lane::Admin, sql.into(), read_redacted).await?;
        for (key, adjustment) in adjustments.iter().flatten() {
            // `events` has no index by type, so only the sales of matching adjustments are scanned. The adjustment is
            // updated last, so that a retry after a failure scans its sale again.
            let sale = adjustment.sale.sql();
            let sql = format!(
                "SELECT CAST(sequence AS CHAR), subjects FROM events \
                 WHERE sale_id = {sale} AND type = 'stock.adjusted' AND subjects LIKE '%@%'"
            );
            let events = self.query(Lane::Admin, sql, read_redacted).await?;
            let mut session = self.session(Lane::Writes).await?;
            for (sequence, event) in events.into_iter().flatten() {
                let json = serialize_adjustment(&event);
                let subjects = json.as_str().sql();
                let sql =
                    format!("UPDATE events SET subjects = {subjects} WHERE sale_id = {sale} AND sequence = {sequence}");
                session.execute(sql).await?;
            }
            let json = serialize_adjustment(adjustment);
            let (body, key) = (json.as_str().sql(), key.as_str().sql());
            let sql =
                format!("UPDATE adjustments SET body = {body} WHERE sale_id = {sale} AND idempotency_key = {key}");
            session.execute(sql).await?;
        }
        Ok(())
    }
}
