//! What the audit reads. It counts the rows themselves, never the counters that the rows should agree with.

use std::num::NonZeroU32;

use foldhash::HashMap;

use super::{
    Snapshot,
    sql::{Fields, Literal, Statements},
};
use crate::model::{ItemId, Status, Unavailable};

#[derive(Debug)]
pub struct Totals {
    /// The highest limits that were ever in force: the sale's, and each item's.
    pub limit_per_buyer: NonZeroU32,
    pub item_limits: HashMap<ItemId, NonZeroU32>,
    /// Includes the payments of refunded orders, whose rows stay `applied`.
    pub applied_payments: u64,
    /// Distinct orders that have an applied payment and are paid or refunded.
    pub paid_by_payments: u64,
    pub payments_without_order: u64,
    pub refunds_due: u64,
    pub events: u64,
}

impl Snapshot {
    /// Visits every order's buyer, status and items, each buyer's orders in a row, in constant memory.
    pub async fn scan(
        &mut self,
        mut visit: impl FnMut(Vec<u8>, Status, &[u8]) -> Option<()>,
    ) -> Result<(), Unavailable> {
        let mut statements = Statements::default();
        statements.add(format_args!(
            "SELECT buyer, status, items FROM orders FORCE INDEX (by_key) WHERE sale_id = {} ORDER BY buyer",
            self.head.sale.sql()
        ));
        let read = |_, fields: &mut Fields| visit(fields.get()?, fields.parse()?, &fields.get::<Vec<u8>>()?);
        self.session.stream(&statements, read).await
    }

    pub async fn totals(&mut self) -> Result<Totals, Unavailable> {
        let sale = self.head.sale.sql().to_string();
        let sql = format!("SELECT item_id, highest_limit FROM sale_items WHERE sale_id = {sale}");
        let limits = self.session.query(sql, |fields| Some((fields.parse()?, NonZeroU32::new(fields.get()?)?))).await?;
        let sql = format!(
            "SELECT (SELECT highest_limit FROM sale_states WHERE sale_id = {sale}), \
             COUNT(IF(outcome = 'applied', 1, NULL)), \
             COUNT(DISTINCT IF(outcome = 'applied' AND status IN ('paid', 'refunded'), o.id, NULL)), \
             COUNT(*) - COUNT(o.id), COUNT(IF(outcome = 'refund_due', 1, NULL)), \
             (SELECT CAST(COALESCE(SUM(size), 0) AS UNSIGNED) FROM events WHERE sale_id = {sale}) \
             FROM payments p LEFT JOIN orders o FORCE INDEX (PRIMARY) ON o.sale_id = p.sale_id AND o.id = p.order_id \
             WHERE p.sale_id = {sale}"
        );
        let read = |fields: &mut Fields| {
            Some(Totals {
                limit_per_buyer: NonZeroU32::new(fields.get()?)?,
                item_limits: limits.iter().cloned().collect(),
                applied_payments: fields.get()?,
                paid_by_payments: fields.get()?,
                payments_without_order: fields.get()?,
                refunds_due: fields.get()?,
                events: fields.get()?,
            })
        };
        self.session.query(sql, read).await?.pop().ok_or(Unavailable::Unreadable)
    }
}
