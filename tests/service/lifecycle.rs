//! Random sequences of buy, pay, cancel, expire, extend, refund and adjust, on real stores and on a plain model.
//!
//! The model shares no code with the product. It keeps no counters: every figure is a sum over its orders.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::*;

const ITEMS: [&str; 2] = ["item", "capped"];
const LIMIT: i64 = 3;
const ITEM_LIMITS: [i64; 2] = [LIMIT, 1];
const STOCK: [i64; 2] = [5, 3];
const SEEDS: u64 = 6;
const STEPS: usize = 70;

struct Order {
    id: String,
    buyer: String,
    key: String,
    units: [i64; 2],
    status: &'static str,
}

#[derive(Default)]
struct Model {
    totals: [i64; 2],
    orders: Vec<Order>,
    payments: HashMap<String, &'static str>,
    events: Vec<&'static str>,
}

impl Model {
    fn units(&self, item: usize, which: impl Fn(&Order) -> bool) -> i64 {
        self.orders.iter().filter(|order| which(order)).map(|order| order.units[item]).sum()
    }

    fn left(&self, item: usize) -> i64 {
        self.totals[item] - self.units(item, is_live)
    }

    fn refusal(&self, buyer: &str, units: [i64; 2]) -> Option<&'static str> {
        let then = [0, 1].map(|item| units[item] + self.units(item, |order| is_live(order) && order.buyer == buyer));
        let wanted = || (0..2).filter(|item| units[*item] > 0);
        if then[0] + then[1] > LIMIT || wanted().any(|item| then[item] > ITEM_LIMITS[item]) {
            Some("limit_reached")
        } else if wanted().any(|item| self.left(item) == 0) {
            Some("sold_out")
        } else {
            wanted().any(|item| self.left(item) < units[item]).then_some("not_enough_stock")
        }
    }

    fn advance(&mut self, index: usize, status: &'static str, event: &'static str) {
        self.orders[index].status = status;
        self.events.push(event);
    }

    fn stock(&self) -> Value {
        let having = |item, status| self.units(item, |order| order.status == status);
        json!([0, 1].map(|item| json!({
            "id": ITEMS[item], "total": self.totals[item], "available": self.left(item), "queued": 0,
            "unpaid": having(item, "unpaid"), "paid": having(item, "paid"),
        })))
    }
}

fn is_live(order: &Order) -> bool {
    matches!(order.status, "unpaid" | "paid")
}

/// One seed's sale, with the model of it.
struct Run<'a> {
    fleet: &'a Fleet,
    sale: String,
    random: StdRng,
    model: Model,
    step: usize,
}

impl Run<'_> {
    fn api(&mut self) -> Api {
        self.fleet[self.random.random_range(0..2)].api.clone()
    }

    async fn post(&mut self, index: usize, action: &str, body: Value) -> Reply {
        let path = format!("/sales/{}/orders/{}/{action}", self.sale, self.model.orders[index].id);
        self.api().admin_post(&path).json(body).await
    }

    #[track_caller]
    fn check(&self, got: &Value, expected: &str) {
        assert_eq!(got, expected, "{} at step {}", self.sale, self.step);
    }

    async fn buy(&mut self) {
        let buyer = format!("buyer-{}", self.random.random_range(0..4));
        let key = format!("key-{}", self.random.random_range(0..8));
        let units = [[1, 0], [1, 0], [2, 0], [0, 1], [1, 1], [0, 2]][self.random.random_range(0..6)];
        let lines: Vec<_> =
            (0..2).filter(|n| units[*n] > 0).map(|n| json!({"item": ITEMS[n], "quantity": units[n]})).collect();
        let api = self.api();
        let earlier = self.model.orders.iter().find(|order| order.buyer == buyer && order.key == key);
        let refusal = self.model.refusal(&buyer, units);
        let is_new = !self.model.orders.iter().any(|order| order.buyer == buyer);
        let gone = (0..2).any(|item| units[item] > 0 && self.model.left(item) == 0);
        // A flag may outlast a return of stock by a moment. No other wrong answer is ever allowed.
        let reply = eventually_some("a current answer", async || {
            let reply = api.purchase(&self.sale, &buyer, &key, json!({"items": lines})).await;
            let stale = is_new && !gone && reply["code"] == "sold_out";
            (!stale && ![202, 503].contains(&reply.status)).then_some(reply)
        })
        .await;
        match (earlier, refusal) {
            (Some(order), _) if order.units != units => self.check(&reply["code"], "idempotency_key_reused"),
            (Some(order), _) => {
                self.check(&reply["id"], &order.id);
                self.check(&reply["status"], order.status);
            }
            // A replica's cache may say this before Redis would look at the limit.
            (None, Some(_)) if is_new && gone && reply["code"] == "sold_out" => {}
            (None, Some(code)) => self.check(&reply["code"], code),
            (None, None) => {
                self.check(&reply["status"], "unpaid");
                self.model.orders.push(Order { id: reply.id(), buyer, key, units, status: "unpaid" });
                self.model.events.push("order.created");
            }
        }
    }

    async fn pay(&mut self, index: usize) {
        let reference = format!("{index}-{}", self.random.random_range(0..3));
        let short = self.random.random_bool(0.1);
        let order = &self.model.orders[index];
        let fresh = match order.status {
            "paid" | "refunded" => "already_paid",
            _ if short => "wrong_amount",
            "cancelled" | "expired" if self.model.refusal(&order.buyer, order.units).is_some() => "late",
            _ => "applied",
        };
        let amount = 1000 * (order.units[0] + order.units[1]) - i64::from(short);
        let reply = self.post(index, "payments", merged(notice(&reference), json!({"amount": amount}))).await;
        if !self.model.payments.contains_key(&reference) {
            self.model.payments.insert(reference.clone(), fresh);
            match fresh {
                "applied" => self.model.advance(index, "paid", "order.paid"),
                _ => self.model.events.push("payment.refund_due"),
            }
        }
        match (self.model.payments[&reference], self.model.orders[index].status) {
            ("applied", "refunded") => self.check(&reply["outcome"], "refunded"),
            ("applied", _) => self.check(&reply["outcome"], "applied"),
            (reason, _) => self.check(&reply["reason"], reason),
        }
        self.check(&reply["order"]["status"], self.model.orders[index].status);
    }

    async fn cancel(&mut self, index: usize) {
        let reply = self.post(index, "cancel", json!({})).await;
        match self.model.orders[index].status {
            "paid" | "refunded" => return self.check(&reply["code"], "wrong_status"),
            "unpaid" => self.model.advance(index, "cancelled", "order.cancelled"),
            _ => {}
        }
        self.check(&reply["status"], self.model.orders[index].status);
    }

    async fn expire(&mut self, index: usize) {
        if self.model.orders[index].status == "unpaid" {
            self.fleet.expire(&self.sale, &self.model.orders[index].id).await;
            self.model.advance(index, "expired", "order.expired");
        }
    }

    async fn extend(&mut self, index: usize) {
        let to = in_seconds(86_400 + self.step as i64);
        let reply = self.post(index, "extend", json!({"expires_at": to})).await;
        if self.model.orders[index].status != "unpaid" {
            return self.check(&reply["code"], "wrong_status");
        }
        self.check(&reply["expires_at"], &to);
        self.model.events.push("order.extended");
    }

    async fn refund(&mut self, index: usize) {
        let restock = self.random.random_bool(0.6);
        let reply = self.post(index, "refund", json!({"restock": restock})).await;
        let Order { status, units, .. } = self.model.orders[index];
        if status == "paid" {
            self.model.advance(index, "refunded", "order.refunded");
            for item in (0..2).filter(|item| !restock && units[*item] > 0) {
                self.model.totals[item] -= units[item];
                self.model.events.push("stock.adjusted");
            }
        } else if status != "refunded" {
            return self.check(&reply["code"], "wrong_status");
        }
        self.check(&reply["status"], "refunded");
    }

    async fn adjust(&mut self) {
        let (item, delta) = (self.random.random_range(0..2), [-2, -1, 1, 2][self.random.random_range(0..4)]);
        let call = self.api().admin_post(&format!("/sales/{}/items/{}/adjustments", self.sale, ITEMS[item]));
        let reply = call.key(&self.step.to_string()).json(json!({"delta": delta})).await;
        if self.model.left(item) + delta < 0 {
            return self.check(&reply["code"], "below_ordered");
        }
        self.model.totals[item] += delta;
        self.model.events.push("stock.adjusted");
    }

    async fn take_a_step(&mut self) {
        let orders = self.model.orders.len();
        // Mostly recent orders, which are the ones that can still change.
        let index = orders.saturating_sub(self.random.random_range(1..=5));
        match self.random.random_range(0..if orders == 0 { 1 } else { 20 }) {
            0..7 => self.buy().await,
            7..11 => self.pay(index).await,
            11..13 => self.cancel(index).await,
            13..15 => self.expire(index).await,
            15 => self.extend(index).await,
            16..18 => self.refund(index).await,
            _ => self.adjust().await,
        }
        let (api, stock) = (self.api(), self.model.stock());
        eventually(&format!("{} to have {stock} at step {}", self.sale, self.step), async || {
            api.admin_get(&format!("/sales/{}/stock", self.sale)).await["items"] == stock
        })
        .await;
        self.step += 1;
    }
}

async fn run_seed(fleet: &Fleet, seed: u64) -> Model {
    let id = format!("seed-{seed}");
    let capped = merged(item(ITEMS[1], STOCK[1] as u64), json!({"limit_per_buyer": ITEM_LIMITS[1]}));
    let items = json!([item(ITEMS[0], STOCK[0] as u64), capped]);
    fleet.open_sale(&id, merged(sale(0), json!({"limit_per_buyer": LIMIT, "items": items}))).await;
    let model = Model { totals: STOCK, events: vec!["sale.updated"], ..Model::default() };
    let mut run = Run { fleet, sale: id.clone(), random: StdRng::seed_from_u64(seed), model, step: 0 };

    while run.step < STEPS {
        run.take_a_step().await;
    }

    assert_eq!(column(&fleet[0].feed(&id).await, "type"), run.model.events, "{id}");
    for order in &run.model.orders {
        run.check(&fleet[1].record(&id, &order.id).await["status"], order.status);
    }
    fleet.audited(&id).await;
    run.model
}

#[tokio::test]
async fn random_sequences_agree_with_a_plain_model() {
    let fleet = Fleet::start(2).await;

    let models = futures_util::future::join_all((0..SEEDS).map(|seed| run_seed(&fleet, seed))).await;

    for outcome in ["applied", "late", "already_paid", "wrong_amount"] {
        assert!(models.iter().any(|model| model.payments.values().any(|seen| *seen == outcome)), "no {outcome}");
    }
    for event in ["order.cancelled", "order.expired", "order.extended", "order.refunded", "stock.adjusted"] {
        assert!(models.iter().any(|model| model.events.contains(&event)), "no {event}");
    }
}
