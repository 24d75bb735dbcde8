//! The rows of `orders`: their columns, and the ways in which they are selected.

mod read;
mod write;

use std::{fmt, str::FromStr};

pub(super) use write::{insert, save_changed};

use super::{
    pool::Session,
    sql::{Fields, Literal, MAX_IN_LIST, list},
};
use crate::model::{Baskets, BuyerId, Details, Direction, Order, OrderId, SaleId, Timestamp, Unavailable};

/// `currency` is qualified for joins with `payments`.
const COLUMNS: &str = "id, buyer, idempotency_key, status, orders.currency, items, pass_id, expires_at_ms, \
                       name, email, address, metadata, paid_address";

/// An index, and its column after the sale.
const BY_BUYER: (&str, &str) = ("by_key", "buyer");

/// Every step since the order was stored, in the form of the column `history`.
const STEPS: &str = "CONCAT_WS(' ', history, CONCAT(NULLIF(last_step, 'none'), '@', last_step_at_ms))";

fn read_row(fields: &mut Fields, sale: &SaleId, baskets: &mut Baskets) -> Option<Order> {
    Some(Order {
        id: fields.order_id()?,
        sale: sale.clone(),
        buyer: fields.parse()?,
        key: fields.parse()?,
        status: fields.parse()?,
        currency: fields.parse()?,
        basket: baskets.read(&fields.get::<Vec<u8>>()?)?,
        pass: fields.get()?,
        expires_at: Some(fields.time()?),
        details: Details {
            name: fields.get()?,
            email: fields.get()?,
            address: fields.object()?,
            metadata: fields.object()?,
            paid_address: fields.object()?,
        },
    })
}

/// The index is always named: while a table fills within seconds, the optimiser's statistics are wrong.
fn select(sale: &SaleId, index: &str, clause: impl fmt::Display) -> String {
    format!("SELECT {COLUMNS} FROM orders FORCE INDEX ({index}) WHERE sale_id = {} {clause}", sale.sql())
}

fn select_in<T: Literal>(sale: &SaleId, (index, column): (&str, &str), values: &[T]) -> impl Iterator<Item = String> {
    values
        .chunks(MAX_IN_LIST)
        .map(move |values| select(sale, index, format_args!("AND {column} IN ({})", list(values))))
}

impl Session {
    pub(super) async fn orders(
        &mut self,
        sale: &SaleId,
        index: &str,
        clause: String,
    ) -> Result<Vec<Order>, Unavailable> {
        let mut baskets = Baskets::default();
        self.query(select(sale, index, clause), |fields| read_row(fields, sale, &mut baskets)).await
    }

    async fn orders_in<T: Literal>(
        &mut self,
        sale: &SaleId,
        by: (&str, &str),
        values: &[T],
    ) -> Result<Vec<Order>, Unavailable> {
        let (mut orders, mut baskets) = (Vec::new(), Baskets::default());
        for sql in select_in(sale, by, values).collect::<Vec<_>>() {
            orders.append(&mut self.query(sql, |fields| read_row(fields, sale, &mut baskets)).await?);
        }
        Ok(orders)
    }

    async fn orders_by_id(&mut self, sale: &SaleId, ids: &[OrderId]) -> Result<Vec<Order>, Unavailable> {
        self.orders_in(sale, ("PRIMARY", "id"), ids).await
    }

    async fn orders_by_buyer(&mut self, sale: &SaleId, buyers: &[&BuyerId]) -> Result<Vec<Order>, Unavailable> {
        self.orders_in(sale, BY_BUYER, buyers).await
    }
}

/// A place in a list of orders. Lists of one status are ordered by deadline and id, as their index is; others by id.
#[derive(Clone, Copy, Debug)]
pub struct OrderCursor {
    id: OrderId,
    expires_at: Option<Timestamp>,
}

impl OrderCursor {
    pub fn by_id(order: &Order) -> Self {
        Self { id: order.id, expires_at: None }
    }

    pub fn by_deadline(order: &Order) -> Self {
        Self { id: order.id, expires_at: order.expires_at }
    }

    /// The condition for the orders that come after this one.
    pub(super) fn clause(after: Option<Self>, direction: Direction) -> String {
        let beyond = if direction == Direction::Asc { '>' } else { '<' };
        match after {
            None => String::new(),
            Some(Self { id, expires_at: None }) => format!("AND id {beyond} {}", id.sql()),
            Some(Self { id, expires_at: Some(at) }) => {
                let at = at.ms();
                format!("AND (expires_at_ms {beyond} {at} OR (expires_at_ms = {at} AND id {beyond} {}))", id.sql())
            }
        }
    }
}

impl fmt::Display for OrderCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)?;
        self.expires_at.map_or(Ok(()), |at| write!(f, "_{}", at.ms()))
    }
}

impl FromStr for OrderCursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (id, at) = text.split_once('_').map_or((text, None), |(id, at)| (id, Some(at)));
        let expires_at = at.map(str::parse).transpose().map_err(drop)?.map(Timestamp::from_ms);
        Ok(Self { id: id.parse().map_err(drop)?, expires_at })
    }
}
