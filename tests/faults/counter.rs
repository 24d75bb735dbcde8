//! One sale as its clients reach it. Every request that can change or show an order is recorded here.

use std::collections::HashSet;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::history::{Ask, Exchange, History, PRICE, Purchase, Snapshot, now};
use crate::support::*;
use crate::world::World;

pub const PAYMENT_WINDOW: Duration = Duration::from_secs(2);
pub const ITEMS: [&str; 2] = ["red", "blue"];

/// How long a client waits for an answer, unless it hangs up early.
pub const CLIENT_TIMEOUT: Duration = Duration::from_millis(1500);
pub const POLL: Duration = Duration::from_millis(200);

pub struct Counter<'a> {
    pub sale: &'static str,
    pub has_room: bool,
    pub history: Mutex<History>,
    confirmed: Mutex<HashSet<String>>,
    world: &'a World,
}

impl<'a> Counter<'a> {
    pub async fn open(world: &'a World, sale: &'static str, has_room: bool) -> Self {
        let history = History {
            opening_stock: ITEMS.map(|item| (item.to_owned(), 6)).into(),
            limit_per_buyer: 3,
            item_limits: [(ITEMS[1].to_owned(), 2)].into(),
            ..History::default()
        };
        let items = ITEMS.map(|id| {
            let item = json!({"id": id, "name": id, "price": PRICE, "stock": history.opening_stock[id]});
            merged(item, json!({"limit_per_buyer": history.item_limits.get(id)}))
        });
        let terms = json!({
            "items": items,
            "limit_per_buyer": history.limit_per_buyer,
            "payment_window_s": PAYMENT_WINDOW.as_secs(),
            "access": has_room.then_some("room"),
            "room": has_room.then(|| json!({"admit_per_s": 50, "pass_ttl_s": 2, "claim_s": 2})),
        });
        world.members[0].node.put_sale(sale, merged(crate::support::sale(0), terms)).await.expect(201);
        for member in &world.members {
            let known = async || member.node.get(&format!("/v1/sales/{sale}")).await.status == 200;
            eventually("every replica to know the sale", known).await;
        }
        Self { sale, has_room, history: Mutex::new(history), confirmed: Mutex::default(), world }
    }

    /// How many orders clients have been shown as stored.
    pub fn wins(&self) -> usize {
        self.confirmed.lock().len()
    }

    fn api(&self, replica: usize) -> &Api {
        &self.world.members[replica].node
    }

    /// `dress` adds headers. A request that takes longer than `patience` is dropped with its connection.
    pub async fn send(
        &self,
        replica: usize,
        ask: Ask,
        patience: Duration,
        dress: impl FnOnce(Call) -> Call,
    ) -> Exchange {
        let (api, sale) = (self.api(replica), self.sale);
        let call = match &ask {
            Ask::Buy(Purchase { buyer, key, cart: units }) => {
                let lines: Vec<_> = units.iter().map(|(item, units)| (&**item, *units as u64)).collect();
                api.purchase(sale, buyer, key, cart(&lines))
            }
            Ask::Read { buyer, order } => api.order(sale, buyer, order),
            Ask::Cancel { buyer, order } => api.cancel(sale, buyer, order),
            Ask::Pay { order, reference, amount, currency } => api
                .pay(sale, order, reference)
                .json(json!({"reference": reference, "amount": amount, "currency": currency})),
            Ask::Refund { order, lost } => api
                .admin_post(&format!("/sales/{sale}/orders/{order}/refund"))
                .json(json!({"restock": lost.is_empty()})),
            Ask::Adjust { key, item, delta } => api.restock(sale, item, *delta).key(key),
        };
        let sent = now();
        let reply = timeout(patience, dress(call).try_send()).await.ok().and_then(Result::ok);
        let (status, body) = reply.map(|reply| (reply.status, reply.body)).unzip();
        self.record(Exchange { ask, replica, sent, ended: now(), status, body: body.unwrap_or_default() })
    }

    pub async fn ask(&self, replica: usize, ask: Ask) -> Exchange {
        self.send(replica, ask, CLIENT_TIMEOUT, |call| call).await
    }

    fn record(&self, exchange: Exchange) -> Exchange {
        self.confirmed.lock().extend(exchange.confirmed().map(|(id, _)| id.to_owned()));
        self.history.lock().exchanges.push(exchange.clone());
        exchange
    }

    /// Adds units as an ERP would, in MySQL.
    pub async fn edit(&self, key: String, item: &str, delta: i64) {
        let (sale, sent) = (self.sale, now());
        let update =
            format!("UPDATE sale_items SET total = total + {delta} WHERE sale_id = '{sale}' AND item_id = '{item}'");
        let status = self.world.rows.execute(&update).await.ok().map(|()| 200);
        let ask = Ask::Adjust { key, item: item.into(), delta };
        self.record(Exchange { ask, replica: 0, sent, ended: now(), status, body: Value::Null });
    }

    pub async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        let rows = self.world.rows.snapshot(self.sale).await?;
        self.history.lock().snapshots.push(rows.clone());
        Ok(rows)
    }

    /// Stands in the room until it has a pass, the turn has lapsed, or `stays` says no more.
    pub async fn pass(
        &self,
        buyer: &str,
        item: &str,
        mut replica: impl FnMut() -> usize,
        stays: impl Fn() -> bool,
    ) -> Option<String> {
        let (path, mut ticket) = (format!("/v1/sales/{}/room", self.sale), None::<String>);
        while stays() {
            let call = match &ticket {
                None => self.api(replica()).post(&path).json(json!({"item": item})),
                Some(ticket) => self.api(replica()).get(&format!("{path}?ticket={ticket}")),
            };
            if let Ok(Ok(reply)) = timeout(CLIENT_TIMEOUT, call.buyer(buyer).try_send()).await {
                match reply["state"].as_str() {
                    Some("admitted") => return reply["pass"].as_str().map(String::from),
                    Some("lapsed") => return None,
                    _ => ticket = reply["ticket"].as_str().map(String::from).or(ticket),
                }
            }
            sleep(POLL).await;
        }
        None
    }
}

pub fn with_pass(call: Call, pass: Option<&str>) -> Call {
    match pass {
        Some(pass) => call.header("purchase-pass", pass),
        None => call,
    }
}
