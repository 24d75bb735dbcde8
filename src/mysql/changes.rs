//! The change log: what Redis has to apply, written in the transaction that caused it.

use super::{
    Lane, Mysql,
    sql::{Literal, Statements},
};
use crate::model::{Ledger, LoggedChange, SaleId, Unavailable};

const PAGE: usize = 32;

/// A settled sale has no keys in Redis, and is loaded whole if it ever opens again.
pub(super) fn save(closing: &mut Statements, ledger: &mut Ledger) -> Option<LoggedChange> {
    let (head, change) = (&mut ledger.head, &ledger.effects.change);
    if change.is_empty() || ledger.locked.settled || ledger.locked.deleted {
        return None;
    }
    head.change += 1;
    let json = serde_json::to_string(change).expect("a change has only string keys");
    let (sale, number) = (head.sale.sql(), head.change);
    closing.add(format_args!("INSERT INTO changes VALUES ({sale}, {number}, {})", json.as_str().sql()));
    Some(LoggedChange { number, json })
}

impl Mysql {
    /// The next few changes after `applied`.
    pub async fn changes(&self, sale: &SaleId, applied: u64) -> Result<Vec<LoggedChange>, Unavailable> {
        let sql = format!(
            "SELECT number, body FROM changes WHERE sale_id = {} AND number > {applied} ORDER BY number LIMIT {PAGE}",
            sale.sql()
        );
        self.query(Lane::Background, sql, |fields| Some(LoggedChange { number: fields.get()?, json: fields.get()? }))
            .await
    }

    /// A Redis that is later rewound past these is rebuilt instead.
    pub async fn forget_changes(&self, sale: &SaleId, through: u64) -> Result<(), Unavailable> {
        let sql = format!("DELETE FROM changes WHERE sale_id = {} AND number <= {through} LIMIT 20000", sale.sql());
        self.session(Lane::Writes).await?.execute(sql).await.map(drop)
    }
}
