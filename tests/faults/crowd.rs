//! The buyers and the shop of one sale. Demand stays above supply, so that the faults meet the last units.

use std::time::Instant;

use futures_util::future::join_all;
use rand::prelude::*;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::counter::{CLIENT_TIMEOUT, Counter, ITEMS, PAYMENT_WINDOW, POLL, with_pass};
use crate::history::{Ask, CURRENCY, Exchange, Purchase, Units, now};
use crate::support::*;
use crate::world::REPLICAS;

const BUYERS_AT_ONCE: usize = 20;
const SCARCE: i64 = 3;
const RESTOCK: i64 = 6;
const ATTEMPTS: usize = 6;
const SNAPSHOT_EVERY: Duration = Duration::from_millis(400);

#[derive(Clone, Copy)]
enum Role {
    Buyer,
    /// Sends old purchases again.
    Retrier,
    Restocker(&'static str),
    /// Cuts stock and refunds.
    Shop,
    /// Reads MySQL's rows for the checker.
    Witness,
}

pub async fn run(counter: &Counter<'_>, mut random: StdRng, stop: &CancellationToken) {
    let begun = Instant::now();
    let roles = [Role::Buyer; BUYERS_AT_ONCE].into_iter().chain(ITEMS.map(Role::Restocker));
    let roles = roles.chain([Role::Shop, Role::Retrier, Role::Retrier, Role::Witness]);
    let actors = roles.map(|role| (role, Actor { counter, random: StdRng::from_rng(&mut random), stop, begun }));
    join_all(actors.map(async |(role, mut actor)| {
        while !stop.is_cancelled() {
            match role {
                Role::Buyer => actor.shop_once().await,
                Role::Retrier => actor.retry_an_old_purchase().await,
                Role::Restocker(item) => actor.restock(item).await,
                Role::Shop => actor.cut_or_refund().await,
                Role::Witness => drop(tokio::join!(counter.snapshot(), sleep(SNAPSHOT_EVERY))),
            }
        }
    }))
    .await;
}

struct Actor<'a> {
    counter: &'a Counter<'a>,
    random: StdRng,
    stop: &'a CancellationToken,
    begun: Instant,
}

impl Actor<'_> {
    fn replica(&mut self) -> usize {
        self.random.random_range(0..REPLICAS)
    }

    fn name(&mut self) -> String {
        format!("{:012x}", self.random.random::<u64>() >> 16)
    }

    fn item(&mut self) -> String {
        ITEMS[self.random.random_range(0..ITEMS.len())].into()
    }

    async fn rest(&mut self, up_to: Duration) {
        sleep(up_to.mul_f64(self.random.random())).await;
    }

    async fn shop_once(&mut self) {
        self.rest(2 * POLL).await;
        // Actors draw from a small, moving set of buyers: limits are contested, and nobody gets too many orders.
        // A room gives a buyer one turn at a time, so there the set is larger.
        let set = if self.counter.has_room { 300 } else { 30 };
        let buyer = format!("buyer-{}", self.begun.elapsed().as_secs() * set / 5 + self.random.random_range(0..set));
        let (item, mut pass) = (self.item(), None);
        let mut cart = Units::from([(item.clone(), 1)]);
        if self.counter.has_room {
            let (counter, stop) = (self.counter, self.stop);
            pass = counter.pass(&buyer, &item, || self.replica(), || !stop.is_cancelled()).await;
            if pass.is_none() {
                return;
            }
        } else if self.random.random_bool(0.4) {
            *cart.entry(self.item()).or_default() += 1;
        }
        let purchase = Purchase { buyer: buyer.clone(), key: self.name(), cart };
        let amount = purchase.compute_amount();
        let Some(order) = self.buy(purchase, pass.as_deref()).await else { return };
        let cancel = Ask::Cancel { buyer, order: order.clone() };
        match self.random.random_range(0..20) {
            0..5 => self.pay(&order, amount).await,
            5..13 => drop(self.insist(cancel).await),
            13..15 => {
                self.insist(cancel).await;
                self.pay(&order, amount).await;
            }
            15..17 => {
                sleep(PAYMENT_WINDOW - POLL).await;
                self.rest(4 * POLL).await;
                self.pay(&order, amount).await;
            }
            _ => {}
        }
    }

    /// The order's id. It may still be queued, or be lost: a hasty shop pays such orders too.
    async fn buy(&mut self, purchase: Purchase, pass: Option<&str>) -> Option<String> {
        for _ in 0..ATTEMPTS {
            let hangs_up = self.random.random_bool(0.1);
            let patience =
                if hangs_up { Duration::from_millis(self.random.random_range(1..10)) } else { CLIENT_TIMEOUT };
            let (asynchronous, copies) = (self.random.random_bool(0.3), 1 + usize::from(self.random.random_bool(0.15)));
            let dress = |call: Call| with_pass(if asynchronous { call.respond_async() } else { call }, pass);
            let counter = self.counter;
            let sends = (0..copies).map(|_| counter.send(self.replica(), Ask::Buy(purchase.clone()), patience, dress));
            let mut answer = join_all(sends).await.remove(0);
            if let Some((id, "queued")) = answer.shown() {
                if self.random.random_bool(0.2) {
                    return Some(id.into());
                }
                self.rest(POLL).await;
                answer =
                    counter.ask(self.replica(), Ask::Read { buyer: purchase.buyer.clone(), order: id.into() }).await;
            }
            if let Some((id, _)) = answer.confirmed() {
                return Some(id.into());
            }
            if matches!(answer.status, Some(403 | 409)) || self.stop.is_cancelled() {
                return None;
            }
            self.rest(2 * POLL).await;
        }
        None
    }

    /// Providers repeat their notices, and buyers sometimes pay twice, too little or in another currency.
    async fn pay(&mut self, order: &str, order_amount: i64) {
        let mut reference = self.name();
        loop {
            let (amount, currency) = match self.random.random_range(0..20) {
                0 => (order_amount - 1, CURRENCY),
                1 => (order_amount, "USD"),
                _ => (order_amount, CURRENCY),
            };
            self.insist(Ask::Pay { order: order.into(), reference: reference.clone(), amount, currency }).await;
            match self.random.random_range(0..10) {
                0 => reference = self.name(),
                1 | 2 => {}
                _ => return,
            }
        }
    }

    async fn insist(&mut self, ask: Ask) -> Option<Exchange> {
        for _ in 0..ATTEMPTS {
            let answer = self.counter.ask(self.replica(), ask.clone()).await;
            if !answer.is_unknown() {
                return Some(answer);
            }
            self.rest(2 * POLL).await;
        }
        None
    }

    async fn retry_an_old_purchase(&mut self) {
        self.rest(POLL).await;
        let ask = {
            let history = self.counter.history.lock();
            let wins = history.exchanges.iter().filter(|exchange| exchange.is_win());
            wins.choose(&mut self.random).map(|exchange| exchange.ask.clone())
        };
        if let Some(ask) = ask {
            self.counter.ask(self.replica(), ask).await;
        }
    }

    /// Only when a fresh snapshot shows few free units: a pile left from an outage would hide an oversell after it.
    async fn restock(&mut self, item: &str) {
        let (since, counter) = (now(), self.counter);
        let is_scarce = || {
            let history = counter.history.lock();
            let fresh = history.snapshots.last().filter(|rows| rows.begun >= since);
            fresh.is_some_and(|rows| rows.items[item].total - rows.items[item].ordered < SCARCE)
        };
        while !is_scarce() {
            if self.stop.run_until_cancelled(sleep(POLL / 4)).await.is_none() {
                return;
            }
        }
        let key = self.name();
        if self.random.random_bool(0.25) {
            counter.edit(key, item, RESTOCK).await;
        } else {
            self.insist(Ask::Adjust { key, item: item.into(), delta: RESTOCK }).await;
        }
    }

    async fn cut_or_refund(&mut self) {
        self.rest(3 * POLL).await;
        let (key, item) = (self.name(), self.item());
        if self.random.random_bool(0.3) {
            self.insist(Ask::Adjust { key, item, delta: -1 }).await;
        } else {
            self.refund().await;
        }
    }

    async fn refund(&mut self) {
        let paid = self.counter.history.lock().snapshots.last().and_then(|rows| {
            let paid = rows.orders.iter().filter(|(_, row)| row.status == "paid");
            paid.choose(&mut self.random).map(|(id, row)| (id.clone(), row.purchase.cart.clone()))
        });
        let Some((order, cart)) = paid else { return };
        // The id decides on the restock, so that two refunds of one order agree.
        let lost = if order.ends_with(['0', '1', '2', '3']) { cart } else { Units::new() };
        self.insist(Ask::Refund { order: order.clone(), lost }).await;
        self.repeat_applied_payment(&order).await;
    }

    /// A provider can redeliver its notification after the refund.
    async fn repeat_applied_payment(&mut self, order: &str) {
        let is_applied =
            |exchange: &&Exchange| exchange.body["outcome"] == "applied" && exchange.body["order"]["id"] == order;
        let request =
            self.counter.history.lock().exchanges.iter().find(is_applied).map(|exchange| exchange.ask.clone());
        if let Some(request) = request {
            self.insist(request).await;
        }
    }
}
