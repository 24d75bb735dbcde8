//! One sale as it stood at one instant, read at leisure and without a lock, for rebuilds and audits.

use std::time::Duration;

use super::{
    Lane, Mysql, OrderCursor, items,
    pool::Session,
    sales::{self, HEAD_COLUMNS},
    sql::{Literal, Statements},
};
use crate::model::{Direction, Head, ItemId, ItemRow, Order, Sale, SaleId, Unavailable};

pub struct Snapshot {
    pub head: Head,
    pub sale: Sale,
    pub items: Vec<(ItemId, ItemRow)>,
    pub(super) session: Session,
}

impl Mysql {
    /// `step` bounds each later read. `None` if there is no such sale.
    pub async fn snapshot(&self, lane: Lane, id: &SaleId, step: Duration) -> Result<Option<Snapshot>, Unavailable> {
        let mut session = self.session(lane).await?;
        session.in_transaction = true;
        let mut statements = Statements::default();
        statements
            .add("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            .add("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
            .add(format_args!("SELECT {HEAD_COLUMNS} FROM sale_states WHERE sale_id = {}", id.sql()))
            .add(sales::select_definition(id))
            .add(format_args!("SELECT {} FROM sale_items i WHERE sale_id = {}", items::COLUMNS, id.sql()));
        let (mut head, mut sale, mut rows) = (None, None, Vec::new());
        let reading = session.stream(&statements, |index, fields| {
            match index {
                2 => head = Some(sales::read_head(fields)?),
                3 => sale = Some(fields.json()?),
                _ => rows.push(items::read(fields)?),
            }
            Some(())
        });
        reading.await?;
        session.limit = step;
        Ok(head.zip(sale).map(|(head, sale)| Snapshot { head, sale, items: rows, session }))
    }
}

impl Snapshot {
    /// The next orders by id.
    pub async fn orders(&mut self, after: Option<&Order>, limit: usize) -> Result<Vec<Order>, Unavailable> {
        let after = OrderCursor::clause(after.map(OrderCursor::by_id), Direction::Asc);
        self.session.orders(&self.head.sale, "PRIMARY", format!("{after} ORDER BY id LIMIT {limit}")).await
    }

    /// Ends the snapshot and keeps its connection.
    pub async fn close(mut self) {
        let _ = self.session.finish(Statements::default().add("COMMIT")).await;
    }
}
