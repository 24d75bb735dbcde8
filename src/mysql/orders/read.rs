//! Reading committed orders, without a lock.

use std::collections::BTreeMap;

use super::{COLUMNS, OrderCursor, STEPS, read_row};
use crate::{
    model::{
        Baskets, BuyerId, BuyerOrder, Direction, EventType, Order, OrderFilter, OrderId, OrderRecord, Page, Payment,
        SaleId, Status, Step, Timestamp, Unavailable,
    },
    mysql::{
        Lane, Mysql, payments,
        sql::{Fields, Literal, MAX_IN_LIST, NOW_MS, list},
    },
};

impl Mysql {
    pub async fn orders_by_id(&self, lane: Lane, sale: &SaleId, ids: &[OrderId]) -> Result<Vec<Order>, Unavailable> {
        self.session(lane).await?.orders_by_id(sale, ids).await
    }

    /// The orders of `buyers`, sorted by id. One statement reads an order and its payments, so both come from one
    /// snapshot and one round trip.
    pub async fn orders_of(
        &self,
        lane: Lane,
        sale: &SaleId,
        buyers: &[&BuyerId],
    ) -> Result<Vec<BuyerOrder>, Unavailable> {
        let mut session = self.session(lane).await?;
        let mut baskets = Baskets::default();
        let mut orders = BTreeMap::<OrderId, (Order, BTreeMap<_, Payment>)>::new();
        for buyers in buyers.chunks(MAX_IN_LIST) {
            let sql = format!(
                "SELECT {COLUMNS}, reference IS NOT NULL, {} FROM orders FORCE INDEX (by_key) \
                 LEFT JOIN payments FORCE INDEX (by_order) ON {} WHERE orders.sale_id = {} AND buyer IN ({})",
                payments::COLUMNS,
                payments::SAME_ORDER,
                sale.sql(),
                list(buyers)
            );
            let collect_row = |fields: &mut Fields| {
                let order = read_row(fields, sale, &mut baskets)?;
                let (order, payments) = orders.entry(order.id).or_insert((order, BTreeMap::new()));
                let has_payment: bool = fields.get()?;
                if has_payment {
                    let mut payment = payments::read(fields)?;
                    payment.outcome = payment.outcome.with_order_status(order.status);
                    // Sorted here, since `ORDER BY` would copy the orders' TEXT columns into a temporary table.
                    payments.insert((payment.received_at, payment.reference.clone()), payment);
                }
                Some(())
            };
            session.query(sql, collect_row).await?;
        }
        Ok(orders
            .into_values()
            .map(|(order, payments)| BuyerOrder { order, payments: payments.into_values().map(Into::into).collect() })
            .collect())
    }

    /// A page of a list. Its `next` parses as the cursor of the following page.
    pub async fn orders(
        &self,
        sale: &SaleId,
        filter: &OrderFilter,
        after: Option<OrderCursor>,
        limit: usize,
    ) -> Result<Page<Order>, Unavailable> {
        let (mut index, mut clause) = ("PRIMARY", String::new());
        if let Some(status) = filter.status {
            index = "by_status";
            clause += &format!("AND status = '{}' ", status.as_str());
        }
        if let Some(buyer) = &filter.buyer {
            index = "by_key";
            clause += &format!("AND buyer = {} ", buyer.sql());
        }
        if let Some(reference) = &filter.payment {
            index = "PRIMARY";
            let (sale, reference) = (sale.sql(), reference.sql());
            clause += &format!(
                "AND id = (SELECT order_id FROM payments WHERE sale_id = {sale} AND reference = {reference}) "
            );
        }
        let way = if filter.order == Direction::Asc { "ASC" } else { "DESC" };
        let (deadline, cursor): (_, fn(&Order) -> OrderCursor) = match index {
            "by_status" => (format!("expires_at_ms {way},"), OrderCursor::by_deadline),
            _ => (String::new(), OrderCursor::by_id),
        };
        clause +=
            &format!("{} ORDER BY {deadline} id {way} LIMIT {}", OrderCursor::clause(after, filter.order), limit + 1);
        let orders = self.session(Lane::Admin).await?.orders(sale, index, clause).await?;
        Ok(Page::of(orders, limit, |order| cursor(order).to_string()))
    }

    pub async fn order_record(&self, sale: &SaleId, id: OrderId) -> Result<Option<OrderRecord>, Unavailable> {
        let sql = format!(
            "SELECT {COLUMNS}, stored_at_ms, {STEPS} FROM orders WHERE sale_id = {} AND id = {}",
            sale.sql(),
            id.sql()
        );
        let read = |fields: &mut Fields| {
            let order = read_row(fields, sale, &mut Baskets::default())?;
            let kind = if order.status == Status::Failed { EventType::OrderFailed } else { EventType::OrderCreated };
            let mut history = vec![Step { kind, timestamp: fields.time()? }];
            for step in fields.get::<Option<String>>()?.unwrap_or_default().split_whitespace() {
                let (kind, at) = step.split_once('@')?;
                history.push(Step { kind: kind.parse().ok()?, timestamp: Timestamp::from_ms(at.parse().ok()?) });
            }
            Some((order, history))
        };
        let Some((order, history)) = self.query(Lane::Admin, sql, read).await?.pop() else { return Ok(None) };
        Ok(Some(OrderRecord { order, history, payments: self.payments_of(sale, id).await? }))
    }

    /// The sales that have an unpaid order past its deadline.
    pub async fn overdue_sales(&self) -> Result<Vec<SaleId>, Unavailable> {
        let sql = format!(
            "SELECT sale_id FROM sale_states s WHERE NOT settled AND NOT deleted AND {NOW_MS} >= \
             (SELECT expires_at_ms FROM orders o FORCE INDEX (by_status) \
              WHERE o.sale_id = s.sale_id AND status = 'unpaid' ORDER BY o.sale_id, status, expires_at_ms LIMIT 1)"
        );
        self.query(Lane::Background, sql, Fields::parse).await
    }
}
