//! The routes of one replica, and the bodies that most tests send.

use reqwest::{Client, Method};

use super::*;

/// An open sale of one item, `item`, at 1000 cents, one to a buyer.
pub fn sale(stock: u64) -> Value {
    json!({
        "name": "Test sale",
        "currency": "EUR",
        "starts_at": "2020-01-01T00:00:00Z",
        "ends_at": "2090-01-01T00:00:00Z",
        "payment_window_s": 1800,
        "limit_per_buyer": 1,
        "items": [{"id": "item", "name": "Item", "price": 1000, "stock": stock}],
    })
}

pub fn cart(lines: &[(&str, u64)]) -> Value {
    let lines: Vec<Value> = lines.iter().map(|(item, quantity)| json!({"item": item, "quantity": quantity})).collect();
    json!({"items": lines})
}

/// `base` with the fields of `changes`; a null removes its field.
pub fn merged(mut base: Value, changes: Value) -> Value {
    let fields = base.as_object_mut().unwrap();
    for (name, value) in changes.as_object().unwrap() {
        match value {
            Value::Null => fields.remove(name),
            value => fields.insert(name.clone(), value.clone()),
        };
    }
    base
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub admin_url: String,
    client: Client,
}

impl Api {
    pub fn new(url: impl Into<String>, admin_url: impl Into<String>) -> Self {
        Self { url: url.into(), admin_url: admin_url.into(), client: client() }
    }

    /// On the public port.
    pub fn request(&self, method: Method, path: &str) -> Call {
        Call::new(&self.client, method, &format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> Call {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &str) -> Call {
        self.request(Method::POST, path)
    }

    /// On the admin port, with no key and no prefix.
    pub fn admin_port(&self, method: Method, path: &str) -> Call {
        Call::new(&self.client, method, &format!("{}{path}", self.admin_url))
    }

    /// Under `/admin/v1`, with the admin key.
    pub fn admin(&self, method: Method, path: &str) -> Call {
        self.admin_port(method, &format!("/admin/v1{path}")).bearer(ADMIN_KEY)
    }

    pub fn admin_get(&self, path: &str) -> Call {
        self.admin(Method::GET, path)
    }

    pub fn admin_post(&self, path: &str) -> Call {
        self.admin(Method::POST, path)
    }

    pub fn admin_put(&self, path: &str) -> Call {
        self.admin(Method::PUT, path)
    }

    pub fn admin_delete(&self, path: &str) -> Call {
        self.admin(Method::DELETE, path)
    }

    pub fn put_sale(&self, sale: &str, body: Value) -> Call {
        self.admin_put(&format!("/sales/{sale}")).json(body)
    }

    pub fn purchase(&self, sale: &str, buyer: &str, key: &str, body: Value) -> Call {
        self.post(&format!("/v1/sales/{sale}/orders")).buyer(buyer).key(key).json(body)
    }

    /// One unit of `item`, always under the key `key`, so that a second call is a retry.
    pub fn buy(&self, sale: &str, buyer: &str) -> Call {
        self.purchase(sale, buyer, "key", cart(&[("item", 1)]))
    }

    /// Retries as a client should: with the same key, for as long as the answer is 202 or 503.
    pub async fn buy_patiently(&self, sale: &str, buyer: &str) -> Reply {
        eventually_some(&format!("a final answer for {buyer}"), async || {
            Some(self.buy(sale, buyer).await).filter(|reply| !matches!(reply.status, 202 | 503))
        })
        .await
    }

    pub fn order(&self, sale: &str, buyer: &str, order: &str) -> Call {
        self.get(&format!("/v1/sales/{sale}/orders/{order}")).buyer(buyer)
    }

    pub fn cancel(&self, sale: &str, buyer: &str, order: &str) -> Call {
        self.post(&format!("/v1/sales/{sale}/orders/{order}/cancel")).buyer(buyer)
    }

    pub fn pay(&self, sale: &str, order: &str, reference: &str) -> Call {
        let notice = json!({"reference": reference, "amount": 1000, "currency": "EUR"});
        self.admin_post(&format!("/sales/{sale}/orders/{order}/payments")).json(notice)
    }

    /// An adjustment under a new key.
    pub fn restock(&self, sale: &str, item: &str, delta: i64) -> Call {
        let call = self.admin_post(&format!("/sales/{sale}/items/{item}/adjustments"));
        call.key(&uuid::Uuid::now_v7().to_string()).json(json!({"delta": delta, "reason": "test"}))
    }

    /// The first item's `{"id", "total", "available", "queued", "unpaid", "paid"}`.
    pub async fn stock(&self, sale: &str) -> Value {
        self.admin_get(&format!("/sales/{sale}/stock")).await.expect(200)["items"][0].clone()
    }

    pub fn audit(&self, sale: &str) -> Call {
        self.admin_get(&format!("/sales/{sale}/audit"))
    }

    /// The sum of the series of this name, or the one series with these labels; 0 if there is none.
    pub async fn metric(&self, series: &str) -> f64 {
        let page = self.admin_port(Method::GET, "/metrics").await.expect(200).text;
        let rests =
            page.lines().filter_map(|line| line.strip_prefix(series)).filter(|rest| rest.starts_with([' ', '{']));
        rests.map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}
