//! The run's own access to MySQL, past the replicas and their proxies. MySQL may be down or frozen at any time.

use std::time::Duration;

use anyhow::Result;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder};
use serde::Deserialize;

use crate::history::{ItemRow, OrderRow, PaymentRow, Purchase, Snapshot, now};

const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Rows(Opts);

#[derive(Deserialize)]
struct Line {
    item: String,
    quantity: i64,
}

impl Rows {
    pub fn new(url: &str) -> Self {
        Self(OptsBuilder::from_opts(Opts::from_url(url).unwrap()).prefer_socket(false).into())
    }

    async fn with<T>(&self, work: impl AsyncFnOnce(&mut Conn) -> Result<T>) -> Result<T> {
        let session = async {
            let mut connection = Conn::new(self.0.clone()).await?;
            let result = work(&mut connection).await?;
            connection.disconnect().await?;
            Ok(result)
        };
        tokio::time::timeout(TIMEOUT, session).await?
    }

    pub async fn execute(&self, statement: &str) -> Result<()> {
        self.with(async |connection| Ok(connection.query_drop(statement).await?)).await
    }

    pub async fn snapshot(&self, sale: &str) -> Result<Snapshot> {
        let mut rows = Snapshot { begun: now(), ..Snapshot::default() };
        let select = |what: &str| format!("SELECT {what} WHERE sale_id = '{sale}'");
        self.with(async |connection| {
            connection.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await?;
            for (item, total, ordered, paid) in
                connection.query(select("item_id, total, ordered, paid FROM sale_items")).await?
            {
                rows.items.insert(item, ItemRow { total, ordered, paid });
            }
            let orders = select("id, buyer, idempotency_key, status, items, expires_at_ms FROM orders");
            for (id, buyer, key, status, items, expires_at) in
                connection.query::<(_, _, _, _, String, _), _>(orders).await?
            {
                let lines: Vec<Line> = serde_json::from_str(&items)?;
                let cart = lines.into_iter().map(|line| (line.item, line.quantity)).collect();
                rows.orders.insert(text(id), OrderRow { purchase: Purchase { buyer, key, cart }, status, expires_at });
            }
            for (reference, order, outcome, amount, currency) in
                connection.query(select("reference, order_id, outcome, amount, currency FROM payments")).await?
            {
                rows.payments.insert(reference, PaymentRow { order: text(order), outcome, amount, currency });
            }
            Ok(())
        })
        .await?;
        Ok(Snapshot { ended: now(), ..rows })
    }
}

fn text(id: [u8; 16]) -> String {
    uuid::Uuid::from_bytes(id).to_string()
}
