//! Steps that tests of an order's life share.

use doorbuster::model::Timestamp;

use super::*;

/// The time so many seconds from now, as the API spells it.
pub fn in_seconds(seconds: i64) -> String {
    Timestamp::from_ms(Timestamp::now().ms() + seconds * 1000).to_string()
}

pub fn instant(time: &Value) -> Timestamp {
    time.as_str().and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("{time} is not a time"))
}

pub async fn sleep_until(time: Timestamp) {
    tokio::time::sleep(time.since(Timestamp::now()) + Duration::from_millis(1)).await;
}

pub fn item(id: &str, stock: u64) -> Value {
    json!({"id": id, "name": format!("Name of {id}"), "price": 1000, "stock": stock})
}

pub fn notice(reference: &str) -> Value {
    json!({"reference": reference, "amount": 1000, "currency": "EUR"})
}

/// An order's whole primary key, as a condition. With less, a statement would lock every row that it passes.
pub fn row_of(sale: &str, order: &str) -> String {
    format!("sale_id = '{sale}' AND id = x'{}'", order.replace('-', ""))
}

/// The values of one field, as text.
pub fn column<'a>(rows: impl IntoIterator<Item = &'a Value>, field: &str) -> Vec<&'a str> {
    rows.into_iter().map(|row| row[field].as_str().unwrap_or_else(|| panic!("no {field} in {row}"))).collect()
}

/// Sends a request again for as long as the answer is 503.
pub async fn answered(call: impl Fn() -> Call) -> Reply {
    eventually_some("an answer", async || Some(call().await).filter(|reply| reply.status != 503)).await
}

/// The order that a purchase made, once it is stored. A busy machine may answer 202 or 503 first.
pub async fn stored(purchase: impl Fn() -> Call) -> Reply {
    eventually_some("the order to be stored", async || {
        let reply = purchase().await;
        assert!(matches!(reply.status, 200 | 201 | 202 | 503), "{} {}", reply.status, reply.text);
        matches!(reply.status, 200 | 201).then_some(reply)
    })
    .await
}

impl Api {
    /// Buys one unit and gives the stored order's id.
    pub async fn won(&self, sale: &str, buyer: &str) -> String {
        stored(|| self.buy(sale, buyer)).await.id()
    }

    /// As [`Api::won`], for a unit or an allowance that is on its way back to this replica.
    pub async fn wins_soon(&self, sale: &str, buyer: &str, key: &str) -> String {
        let purchase = || self.purchase(sale, buyer, key, cart(&[("item", 1)]));
        eventually("a unit to be on sale", async || purchase().await.status < 300).await;
        stored(purchase).await.id()
    }

    /// An order with its history and payments.
    pub async fn record(&self, sale: &str, order: &str) -> Value {
        self.admin_get(&format!("/sales/{sale}/orders/{order}")).await.expect(200).body
    }

    pub async fn awaits_status(&self, sale: &str, order: &str, status: &str) {
        eventually(&format!("the order to be {status}"), async || self.record(sale, order).await["status"] == status)
            .await;
    }

    /// Waits until this replica's own cache shows the first item so.
    pub async fn awaits_availability(&self, sale: &str, availability: &str) {
        eventually(&format!("the item to be {availability}"), async || {
            self.get(&format!("/v1/sales/{sale}")).await["items"][0]["availability"] == availability
        })
        .await;
    }

    /// Waits until the first item has these units: total, available, unpaid and paid.
    pub async fn awaits_stock(&self, sale: &str, units: [i64; 4]) {
        eventually(&format!("total, available, unpaid and paid to be {units:?}"), async || {
            let stock = self.stock(sale).await;
            ["total", "available", "unpaid", "paid"].map(|field| stock[field].as_i64()) == units.map(Some)
        })
        .await;
    }

    /// Every row of an admin list. `query` is empty or has further parameters.
    pub async fn listed(&self, path: &str, query: &str) -> Vec<Value> {
        let (mut rows, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.admin_get(&format!("{path}?{query}{after}")).await.expect(200);
            rows.extend(page["data"].as_array().expect("a list has data").iter().cloned());
            let Some(next) = page["next"].as_str() else { return rows };
            after = format!("&after={}", url::form_urlencoded::byte_serialize(next.as_bytes()).collect::<String>());
        }
    }

    pub async fn feed(&self, sale: &str) -> Vec<Value> {
        self.listed(&format!("/sales/{sale}/events"), "limit=1000").await
    }

    pub async fn events_of_type(&self, sale: &str, kind: &str) -> usize {
        self.feed(sale).await.iter().filter(|event| event["type"] == kind).count()
    }

    /// Reads a sale, changes these fields and saves it.
    pub async fn edit(&self, sale: &str, fields: Value) -> Reply {
        let path = format!("/sales/{sale}");
        let current = self.admin_get(&path).await.expect(200).body;
        self.admin_put(&path).json(merged(current, fields)).await
    }
}

impl Fleet {
    /// Leaves one replica that sells and has no keeper, so that orders stay queued until another is added.
    pub async fn without_keeper(&mut self) -> Api {
        let api = self.add(|s| s.role("api").set("orders.wait_ms", 50)).await.api.clone();
        self[0].process().stop().await.unwrap();
        api
    }

    /// Moves an order's deadline in MySQL, as if its payment window had all but passed.
    pub async fn set_deadline(&self, sale: &str, order: &str, deadline: Timestamp) {
        let (ms, row) = (deadline.ms(), row_of(sale, order));
        self.stores.sql(&format!("UPDATE orders SET expires_at_ms = {ms} WHERE {row}")).await;
    }

    /// Lets an unpaid order of this sale expire now.
    pub async fn expire(&self, sale: &str, order: &str) {
        self.set_deadline(sale, order, Timestamp::now() - Duration::from_secs(1)).await;
        self[0].awaits_status(sale, order, "expired").await;
    }
}
