//! Loading orders into a transaction, and storing what became of them.
//!
//! Orders change only under their sale's lock, so a plain read after that lock sees them as they stand.

use std::{collections::BTreeMap, fmt::Write};

use mysql_async::Value;

use super::{BY_BUYER, OrderCursor, STEPS, read_row, select_in};
use crate::{
    model::{
        Baskets, BuyerId, Details, Direction, EventType, Ledger, Object, Order, OrderId, SaleId, Timestamp, Unavailable,
    },
    mysql::{
        Joint, Lane, Mysql, Txn,
        pool::Session,
        sql::{Fields, Literal, MAX_IN_LIST, Statements, list},
    },
};

const INSERT: &str = "INSERT INTO orders (sale_id, id, buyer, idempotency_key, status, currency, amount, items, \
    pass_id, created_at_ms, expires_at_ms, name, email, address, metadata, stored_at_ms) VALUES";
/// Parsing this many rows takes MySQL less time than a round trip of their own would.
const MAX_ROWS_AS_TEXT: usize = 8;

impl Txn {
    pub async fn load_orders(&mut self, ids: &[OrderId]) -> Result<(), Unavailable> {
        let orders = self.session.orders_by_id(&self.ledger.locked.sale, ids).await?;
        self.ledger.load_orders(orders);
        Ok(())
    }

    pub async fn load_orders_of(&mut self, buyers: &[&BuyerId]) -> Result<(), Unavailable> {
        let orders = self.session.orders_by_buyer(&self.ledger.locked.sale, buyers).await?;
        self.ledger.load_orders(orders);
        Ok(())
    }

    /// Loads unpaid orders whose deadline is `by` or earlier, and returns where to go on if there may be more.
    ///
    /// With `skip_locked`, a row that an outside tool has locked is left for later and holds up no other.
    pub async fn load_due(
        &mut self,
        by: Timestamp,
        after: Option<OrderCursor>,
        limit: usize,
        skip_locked: bool,
    ) -> Result<Option<OrderCursor>, Unavailable> {
        let clause = format!(
            "AND status = 'unpaid' AND expires_at_ms <= {} {} ORDER BY expires_at_ms, id LIMIT {limit} {}",
            by.ms(),
            OrderCursor::clause(after, Direction::Asc),
            if skip_locked { "FOR UPDATE SKIP LOCKED" } else { "" },
        );
        let orders = self.session.orders(&self.ledger.locked.sale, "by_status", clause).await?;
        let next = orders.get(limit - 1).map(OrderCursor::by_deadline);
        self.ledger.load_orders(orders);
        Ok(next)
    }
}

impl Joint {
    /// The buyer of every order.
    pub async fn buyers(&mut self, sale: &SaleId) -> Result<Vec<BuyerId>, Unavailable> {
        let sql = format!("SELECT buyer FROM orders FORCE INDEX (by_key) WHERE sale_id = {}", sale.sql());
        self.session.query(sql, Fields::parse).await
    }

    /// `buyers` has a list for each ledger. It takes one round trip for them all.
    pub async fn load_orders_of(&mut self, buyers: &[Vec<&BuyerId>]) -> Result<(), Unavailable> {
        let (mut statements, mut owners) = (Statements::default(), Vec::new());
        for (at, (ledger, buyers)) in self.ledgers.iter().zip(buyers).enumerate() {
            for sql in select_in(&ledger.head.sale, BY_BUYER, buyers) {
                statements.add(sql);
                owners.push(at);
            }
        }
        if owners.is_empty() {
            return Ok(());
        }
        let (ledgers, mut baskets) = (&mut self.ledgers, Baskets::default());
        let load = |index: usize, fields: &mut Fields| {
            let ledger = &mut ledgers[owners[index]];
            read_row(fields, &ledger.head.sale, &mut baskets).map(|order| ledger.load_order(order))
        };
        self.session.stream(&statements, load).await
    }
}

pub async fn insert(session: &mut Session, closing: &mut Statements, ledgers: &[Ledger]) -> Result<(), Unavailable> {
    let mut new = Vec::new();
    for ledger in ledgers {
        new.extend(ledger.effects.new_orders.iter().map(|index| (&ledger.orders()[*index], ledger.now)));
    }
    let rows = new.into_iter().map(|(order @ Order { details, .. }, now): (&Order, Timestamp)| -> [Value; 16] {
        [
            order.sale.as_str().into(),
            order.id.as_bytes().into(),
            order.buyer.as_str().into(),
            order.key.as_str().into(),
            order.status.as_str().into(),
            order.currency.as_str().into(),
            order.basket.amount().into(),
            order.basket.json().into(),
            order.pass.into(),
            order.id.created_at().ms().into(),
            order.expires_at.unwrap_or(now).ms().into(),
            details.name.as_deref().into(),
            details.email.as_deref().into(),
            details.address.as_ref().map(Object::as_str).into(),
            details.metadata.as_ref().map(Object::as_str).into(),
            now.ms().into(),
        ]
    });
    if rows.len() > MAX_ROWS_AS_TEXT {
        return session.insert(INSERT, rows).await;
    }
    closing.add_rows(INSERT, rows.map(|row| format!("({})", list(&row))), "");
    Ok(())
}

/// Orders that changed in the same way share one statement.
pub fn save_changed(closing: &mut Statements, ledger: &Ledger) {
    let mut groups: BTreeMap<String, Vec<OrderId>> = BTreeMap::new();
    let mut addresses = Vec::new();
    for (index, steps) in &ledger.effects.changed_orders {
        let order = &ledger.orders()[*index];
        let Some((last, before)) = steps.split_last() else { continue };
        let now = ledger.now.ms();
        let before: String = before.iter().map(|step| format!(", '{}@{now}'", step.as_str())).collect();
        // `history` comes first, since MySQL lets an assignment see those to its left.
        let mut set = format!(
            "history = NULLIF(CONCAT_WS(' ', {STEPS}{before}), ''), last_step = '{}', last_step_at_ms = {now}, \
                 status = '{}'",
            last.as_str(),
            order.status.as_str()
        );
        if let Some(at) = order.expires_at.filter(|_| steps.contains(&EventType::OrderExtended)) {
            let _ = write!(set, ", expires_at_ms = {}", at.ms());
        }
        if let Some(address) = order.details.paid_address.as_ref().filter(|_| steps.contains(&EventType::OrderPaid)) {
            addresses.push((format!("paid_address = {}", address.sql()), vec![order.id]));
        }
        groups.entry(set).or_default().push(order.id);
    }
    for (set, ids) in groups.into_iter().chain(addresses) {
        for ids in ids.chunks(MAX_IN_LIST) {
            closing.add(format_args!(
                "UPDATE orders FORCE INDEX (PRIMARY) SET {set} WHERE sale_id = {} AND id IN ({})",
                ledger.locked.sale.sql(),
                list(ids)
            ));
        }
    }
}

impl Mysql {
    /// The personal data of each of the buyer's orders, in every sale.
    pub async fn find_personal_data(&self, buyer: &BuyerId) -> Result<Vec<Details>, Unavailable> {
        let sql = format!(
            "SELECT name, email, address, metadata, paid_address \
             FROM sale_states s STRAIGHT_JOIN orders o FORCE INDEX (by_key) ON o.sale_id = s.sale_id \
             WHERE s.order_count > 0 AND o.buyer = {}",
            buyer.sql()
        );
        let read_details = |fields: &mut Fields| {
            Some(Details {
                name: fields.get()?,
                email: fields.get()?,
                address: fields.object()?,
                metadata: fields.object()?,
                paid_address: fields.object()?,
            })
        };
        self.query(Lane::Admin, sql, read_details).await
    }

    /// Erases a buyer's personal data from their orders in every sale, and so from every event.
    pub async fn erase(&self, buyer: &BuyerId) -> Result<(), Unavailable> {
        let mut session = self.session(Lane::Writes).await?;
        let sales: Vec<SaleId> =
            session.query("SELECT sale_id FROM sale_states WHERE order_count > 0".into(), Fields::parse).await?;
        for sales in sales.chunks(MAX_IN_LIST) {
            let sql = format!(
                "UPDATE orders FORCE INDEX (by_key) \
                 SET name = NULL, email = NULL, address = NULL, metadata = NULL, paid_address = NULL \
                 WHERE sale_id IN ({}) AND buyer = {}",
                list(sales),
                buyer.sql()
            );
            session.execute(sql).await?;
        }
        Ok(())
    }
}
