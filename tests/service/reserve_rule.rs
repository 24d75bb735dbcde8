//! Holds `reserve.lua` to `model::admit`: random batches get the decisions that the rule gives one request at a time.

use std::{collections::BTreeMap, sync::Arc};

use doorbuster::{
    model::{Counts, Details, ItemId, Offer, Order, OrderId, PurchaseBody, Shelf, Status, admit},
    redis::{Batches, Decision, Redis, Reservation},
};
use futures_util::{StreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::*;

const ITEMS: [&str; 3] = ["a", "b", "ab"];
const SEEDS: u64 = 12;

struct Shop {
    offer: Arc<Offer>,
    totals: BTreeMap<&'static str, i64>,
    orders: Vec<Order>,
}

impl Shop {
    fn counts(&self, item: &ItemId) -> Counts {
        let units = |counted: fn(Status) -> bool| {
            let orders = self.orders.iter().filter(|order| counted(order.status));
            orders.map(|order| order.basket.units_of(item) as i64).sum()
        };
        Counts {
            total: self.totals[item.as_str()],
            ordered: units(Status::is_live),
            paid: units(|is| is == Status::Paid),
        }
    }

    fn decide(&mut self, Reservation { order, barred, .. }: &Reservation) -> Decision {
        let earlier = self.orders.iter().filter(|earlier| earlier.buyer == order.buyer);
        if let Some(first) = earlier.clone().find(|first| first.key == order.key) {
            return Decision::Replay(first.id);
        }
        let held = earlier.clone().filter(|held| held.status.is_live()).map(|held| &*held.basket);
        let shelf = |item: &ItemId| Shelf { counts: self.counts(item), limit_per_buyer: self.offer.limit_of(item) };
        if let Err(refusal) = admit(&order.basket, held, self.offer.sale.spec.limit_per_buyer, shelf) {
            return Decision::Refused(refusal);
        }
        if order.pass.is_some() && earlier.clone().any(|earlier| earlier.pass == order.pass) {
            return Decision::PassSpent;
        }
        if *barred {
            return Decision::Barred;
        }
        self.orders.push(Order::clone(order));
        Decision::Accepted
    }

    fn random_request(&self, random: &mut StdRng) -> Reservation {
        let lines: Vec<_> = (0..random.random_range(1..=2))
            .map(|_| (ITEMS[random.random_range(0..3)], [1, 1, 1, 2, 3][random.random_range(0..5)]))
            .collect();
        let order = Order {
            id: OrderId::generate(),
            sale: self.offer.sale.id.clone(),
            buyer: random.random_range(0..6).to_string().parse().unwrap(),
            key: random.random_range(0..12).to_string().parse().unwrap(),
            status: Status::Queued,
            currency: self.offer.sale.spec.currency.clone(),
            basket: self
                .offer
                .price(&PurchaseBody::from_json(cart(&lines).to_string().as_bytes()).unwrap().items)
                .unwrap(),
            details: Details::default(),
            pass: random.random_bool(0.4).then_some(7),
            expires_at: None,
        };
        let (offer, barred) = (self.offer.clone(), random.random_bool(0.1));
        Reservation { offer, order: Arc::new(order), barred, clock_offset_ms: 0, respond_async: false }
    }

    /// Pays, cancels and restocks through the service, so that the next batch meets every kind of record and shelf.
    async fn trade(&mut self, api: &Api, random: &mut StdRng) {
        let sale = self.offer.sale.id.as_str();
        for order in self.orders.iter_mut().filter(|order| order.status == Status::Queued) {
            let id = order.id.to_string();
            eventually("the order to be stored", async || {
                api.order(sale, &order.buyer, &id).await["status"] == "unpaid"
            })
            .await;
            let payment = merged(notice(&id), json!({"amount": order.basket.amount()}));
            let (call, status) = match random.random_range(0..5) {
                0 | 1 => (api.pay(sale, &id, &id).json(payment), Status::Paid),
                2 | 3 => (api.cancel(sale, &order.buyer, &id), Status::Cancelled),
                _ => (api.order(sale, &order.buyer, &id), Status::Unpaid),
            };
            call.await.expect(200);
            order.status = status;
        }
        let item = ITEMS[random.random_range(0..3)];
        api.restock(sale, item, 1).await.expect(200);
        *self.totals.get_mut(item).unwrap() += 1;
    }
}

async fn run_seed(fleet: &Fleet, redis: &Redis, seed: u64) -> Vec<Decision> {
    let (mut random, id) = (StdRng::seed_from_u64(seed), format!("seed-{seed}"));
    let totals = BTreeMap::from(ITEMS.map(|item| (item, random.random_range(0..6))));
    let items = ITEMS.map(|name| {
        let limit = random.random_bool(0.4).then(|| random.random_range(1..3));
        merged(item(name, totals[name] as u64), json!({"limit_per_buyer": limit}))
    });
    let body = merged(sale(0), json!({"limit_per_buyer": random.random_range(1..7), "items": items}));
    let offer = Arc::new(Offer::new(serde_json::from_value(fleet.open_sale(&id, body).await.body).unwrap()));
    let (mut shop, mut seen) = (Shop { offer, totals, orders: Vec::new() }, Vec::new());

    for round in 0..5 {
        fleet.audited(&id).await;
        let batch: Vec<_> =
            (0..[1, 4, 40][random.random_range(0..3)]).map(|_| shop.random_request(&mut random)).collect();
        let expected: Vec<_> = batch.iter().map(|request| shop.decide(request)).collect();
        let decided = redis.call(&shop.offer.sale.id, batch).await.unwrap();
        assert_eq!(decided, expected, "seed {seed}, round {round}");
        seen.extend(decided);
        shop.trade(&fleet[0], &mut random).await;
    }
    fleet.audited(&id).await;
    seen
}

#[tokio::test]
async fn the_script_decides_a_batch_as_the_rule_decides_its_requests_in_turn() {
    let fleet = Fleet::start(1).await;
    let redis = fleet.stores.redis_handle();

    let runs = stream::iter(0..SEEDS).map(|seed| run_seed(&fleet, &redis, seed)).buffered(4);
    let seen = format!("{:?}", runs.collect::<Vec<_>>().await);

    let refusals = ["LimitReached", "may_return: true", "may_return: false", "NotEnoughStock"];
    for decision in ["Accepted", "Replay", "PassSpent", "Barred"].iter().chain(&refusals) {
        assert!(seen.matches(decision).count() >= 3, "the seeds hardly reach {decision}");
    }
}
