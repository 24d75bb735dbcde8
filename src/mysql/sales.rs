//! Sales: their definitions, their heads, the catalog that replicas follow, and removing a deleted one's rows.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use super::{
    Lane, Mysql, Txn, items,
    sql::{Fields, Literal, NOW_MS, list},
};
use crate::model::{Currency, Cursor, Head, ItemId, ItemRow, Sale, SaleId, SaleStatus, Timestamp, Unavailable};

pub(super) const HEAD_COLUMNS: &str = "sale_states.sale_id, version, sale_states.limit_per_buyer, payment_window_s, \
    ends_at_ms, first_epoch, epoch, cursor_number, cursor_hash, cursor_units, last_sequence, last_change, order_count, \
    settled, deleted";

/// Every table whose rows go with their sale.
const SALE_TABLES: &[&str] = &[
    "sale_items",
    "orders",
    "payments",
    "adjustments",
    "events",
    "changes",
    "webhook_cursors",
    "webhook_retries",
    "rooms",
    "room_log",
];
const PURGE_ROWS: u64 = 5000;

pub(super) fn read_head(fields: &mut Fields) -> Option<Head> {
    Some(Head {
        sale: fields.parse()?,
        version: fields.get()?,
        limit_per_buyer: NonZeroU32::new(fields.get()?)?,
        payment_window: Duration::from_secs(fields.get()?),
        ends_at: fields.time()?,
        first_epoch: fields.get()?,
        cursor: Cursor { epoch: fields.get()?, number: fields.get()?, hash: fields.get()?, units: fields.get()? },
        sequence: fields.get()?,
        change: fields.get()?,
        orders: fields.get()?,
        settled: fields.get()?,
        deleted: fields.get()?,
    })
}

pub(super) fn select_definition(sale: &SaleId) -> String {
    format!("SELECT definition FROM sales WHERE id = {}", sale.sql())
}

/// A sale's line in the catalog. A deleted sale is listed until it is settled, which for it means cleared away.
#[derive(Clone, Debug)]
pub struct Listing {
    pub id: SaleId,
    pub version: u64,
    pub settled: bool,
    pub deleted: bool,
}

impl Mysql {
    /// Moves whenever a sale is created, edited, settled or deleted.
    pub async fn catalog_revision(&self) -> Result<u64, Unavailable> {
        Ok(self.query(Lane::Background, "SELECT revision FROM catalog".into(), Fields::get).await?.pop().unwrap_or(0))
    }

    pub async fn catalog(&self) -> Result<Vec<Listing>, Unavailable> {
        let sql = "SELECT sale_id, version, settled, deleted FROM sale_states WHERE NOT (deleted AND settled)";
        let read = |fields: &mut Fields| {
            Some(Listing {
                id: fields.parse()?,
                version: fields.get()?,
                settled: fields.get()?,
                deleted: fields.get()?,
            })
        };
        self.query(Lane::Background, sql.into(), read).await
    }

    pub async fn definitions(&self, ids: &[&SaleId]) -> Result<Vec<Sale>, Unavailable> {
        let mut sales = Vec::new();
        for ids in ids.chunks(100) {
            let sql = format!("SELECT definition FROM sales WHERE id IN ({})", list(ids));
            sales.append(&mut self.query(Lane::Background, sql, Fields::json).await?);
        }
        Ok(sales)
    }

    pub async fn sale(&self, id: &SaleId) -> Result<Option<SaleStatus>, Unavailable> {
        Ok(self.statuses(format!("id = {}", id.sql())).await?.pop())
    }

    pub async fn sales(&self, after: Option<&SaleId>, limit: usize) -> Result<Vec<SaleStatus>, Unavailable> {
        let after = after.map_or("TRUE".into(), |after| format!("id > {}", after.sql()));
        self.statuses(format!("{after} ORDER BY id LIMIT {limit}")).await
    }

    pub async fn find_sales_by_currency(&self, currency: &Currency) -> Result<Vec<SaleId>, Unavailable> {
        let sql = format!("SELECT id FROM sales WHERE currency = {}", currency.as_str().sql());
        self.query(Lane::Admin, sql, Fields::parse).await
    }

    async fn statuses(&self, clause: String) -> Result<Vec<SaleStatus>, Unavailable> {
        let sql =
            format!("SELECT definition, settled, {NOW_MS} FROM sales JOIN sale_states ON sale_id = id WHERE {clause}");
        let read = |fields: &mut Fields| {
            let (sale, settled): (Sale, _) = (fields.json()?, fields.get()?);
            Some(SaleStatus { state: sale.state(fields.time()?), settled, sale })
        };
        self.query(Lane::Admin, sql, read).await
    }

    /// The head as last committed, and MySQL's time.
    pub async fn head(&self, lane: Lane, sale: &SaleId) -> Result<Option<(Head, Timestamp)>, Unavailable> {
        let sql = format!("SELECT {HEAD_COLUMNS}, {NOW_MS} FROM sale_states WHERE sale_id = {}", sale.sql());
        Ok(self.query(lane, sql, |fields| Some((read_head(fields)?, fields.time()?))).await?.pop())
    }

    /// The head and the items as of one instant, without a lock.
    pub async fn counts(
        &self,
        lane: Lane,
        sale: &SaleId,
    ) -> Result<Option<(Head, BTreeMap<ItemId, ItemRow>)>, Unavailable> {
        let sql = format!(
            "SELECT {}, {HEAD_COLUMNS} FROM sale_states JOIN sale_items i USING (sale_id) \
             WHERE sale_id = {} AND NOT deleted",
            items::COLUMNS,
            sale.sql()
        );
        let mut head = None;
        let read = |fields: &mut Fields| {
            let item = items::read(fields)?;
            head = head.take().or_else(|| read_head(fields));
            Some(item)
        };
        let items = self.query(lane, sql, read).await?;
        Ok(head.map(|head| (head, items.into_iter().collect())))
    }

    /// Succeeds if MySQL takes writes, and changes nothing.
    pub async fn try_writing(&self) -> Result<(), Unavailable> {
        let mut session = self.session(Lane::Writes).await?;
        session.execute("UPDATE catalog SET revision = revision".into()).await?;
        session.note_write();
        Ok(())
    }

    /// Makes sure that the id has a row to lock. A new one is the same as that of a sale long deleted.
    pub async fn register(&self, sale: &SaleId) -> Result<(), Unavailable> {
        if self.head(Lane::Admin, sale).await?.is_none() {
            let sql = format!("INSERT IGNORE INTO sale_states (sale_id) VALUES ({})", sale.sql());
            self.session(Lane::Writes).await?.execute(sql).await?;
        }
        Ok(())
    }
}

impl Txn {
    pub async fn definition(&mut self) -> Result<Option<Sale>, Unavailable> {
        Ok(self.session.query(select_definition(&self.ledger.locked.sale), Fields::json).await?.pop())
    }

    pub fn save_definition(&mut self, sale: &Sale) {
        let (spec, json) = (&sale.spec, sale.to_json());
        self.closing.add(format_args!(
            "REPLACE INTO sales (id, name, currency, starts_at_ms, ends_at_ms, paused, rehearsal, definition) \
             VALUES ({}, {}, {}, {}, {}, {}, {}, {})",
            sale.id.sql(),
            spec.name.as_str().sql(),
            spec.currency.as_str().sql(),
            spec.starts_at.ms(),
            spec.ends_at.ms(),
            sale.paused,
            spec.rehearsal,
            json.as_str().sql(),
        ));
    }

    pub fn delete_definition(&mut self) {
        self.closing.add(format_args!("DELETE FROM sales WHERE id = {}", self.ledger.locked.sale.sql()));
    }

    /// Deletes a bounded number of the sale's rows, and says whether none is left.
    pub async fn purge(&mut self) -> Result<bool, Unavailable> {
        for table in SALE_TABLES {
            let sql =
                format!("DELETE FROM {table} WHERE sale_id = {} LIMIT {PURGE_ROWS}", self.ledger.locked.sale.sql());
            if self.session.execute(sql).await? == PURGE_ROWS {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
