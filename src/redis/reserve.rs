//! The caller of `reserve.lua`: a batch of orders in, one decision for each out.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::time::Instant;

use super::{
    Batches, CALL_TIMEOUT, Redis, record,
    script::{pack, script},
};
use crate::{
    model::{Basket, ItemId, Offer, Order, OrderId, Refusal, SaleId, State, Timestamp, Unavailable},
    telemetry::metrics,
};

const MAX_ORDERS: usize = 512;
const EARLY_ORDERS: usize = 128;
const MAX_BYTES: usize = 256 * 1024;

pub struct Reservation {
    /// The version of the sale that priced the order.
    pub offer: Arc<Offer>,
    pub order: Arc<Order>,
    /// Set if the order lacks a pass or an address. That ranks below a replay and every other refusal, so the
    /// script still decides those, and answers [`Decision::Barred`] where it would have accepted.
    pub barred: bool,
    /// How far Redis's clock is ahead of ours.
    pub clock_offset_ms: i64,
    /// Its buyer is answered as soon as Redis has decided.
    pub respond_async: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Accepted,
    /// The key already has this order.
    Replay(OrderId),
    NotOpen(State),
    Refused(Refusal),
    PassSpent,
    Barred,
    /// Redis has another version of the sale.
    Stale,
    Undecided(Unavailable),
}

#[derive(Serialize)]
struct Call<'a> {
    sale: &'a SaleId,
    version: u64,
    deadline: i64,
    starts_at: i64,
    ends_at: i64,
    paused: bool,
    limit: NonZeroU32,
    max_orders: u32,
    max_backlog: u64,
    max_backlog_bytes: u64,
    channel: &'a str,
    wake: &'a str,
    origin: &'a str,
    /// Whether one buyer may be in the batch twice. If not, the script saves a table.
    repeats: bool,
    items: Vec<&'a ItemId>,
    carts: Vec<Cart<'a>>,
}

#[derive(Serialize)]
struct Cart<'a> {
    #[serde(skip)]
    basket: &'a Basket,
    units: u64,
    barred: bool,
    lines: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    item: &'a ItemId,
    /// Into the call's items, from 1.
    index: usize,
    quantity: u32,
    limit: Option<NonZeroU32>,
}

#[derive(Deserialize)]
struct Reply {
    verdict: Verdict,
    #[serde(default)]
    exceptions: Vec<(usize, Exception, ByteBuf)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Decided,
    Loading,
    Stale,
    Late,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Exception {
    Replay,
    NotStarted,
    Ended,
    Paused,
    LimitReached,
    Held,
    SoldOut,
    NotEnoughStock,
    PassSpent,
    Barred,
    Backlog,
}

impl Batches for Redis {
    type Line = SaleId;
    type Request = Reservation;
    type Reply = Decision;

    const NAME: &'static str = "reserve_batcher";
    const MAX_WAITING: usize = 16_384;
    const MAX_WAIT: Duration = Duration::from_secs(1);

    fn take<'a>(&self, waiting: impl Iterator<Item = &'a Reservation>) -> usize {
        let (mut version, mut bytes) = (None, 0);
        let fits = |next: &&Reservation| {
            bytes += next.order.basket.json().len() + next.order.details.size();
            *version.get_or_insert(next.offer.sale.version) == next.offer.sale.version && bytes <= MAX_BYTES
        };
        waiting.take(MAX_ORDERS).take_while(fits).count()
    }

    /// A crowd that waits only for Redis falls into step, and Redis and this thread then take turns at being idle.
    /// One that waits for MySQL gains nothing by smaller calls.
    fn goes_early(&self, newest: &Reservation, length: usize) -> bool {
        newest.respond_async && length >= EARLY_ORDERS
    }

    async fn call(&self, sale: &SaleId, batch: Vec<Reservation>) -> Result<Vec<Decision>, Unavailable> {
        let started = Instant::now();
        let (keys, args) = self.encode(sale, &batch);
        let reply: Reply = self.run(script!("reserve", ""), keys, args).await?;
        metrics().reserve_batch.observe(batch.len());
        metrics().reserve_latency.observe(started.elapsed());
        self.0.memory.ok();
        let all = match reply.verdict {
            Verdict::Decided => Decision::Accepted,
            Verdict::Loading => Decision::Undecided(Unavailable::Loading),
            Verdict::Stale => Decision::Stale,
            Verdict::Late => Decision::Undecided(Unavailable::Busy),
        };
        let mut decisions = vec![all; batch.len()];
        for (index, exception, id) in reply.exceptions {
            decisions[index - 1] = exception.decision(&id, batch[index - 1].order.id);
        }
        Ok(decisions)
    }
}

impl Exception {
    fn decision(self, found: &[u8], own: OrderId) -> Decision {
        match self {
            Self::Replay => match found.try_into().map(OrderId::from_bytes) {
                // A call that ran twice meets its own order, and this is still its first answer.
                Ok(id) if id == own => Decision::Accepted,
                Ok(id) => Decision::Replay(id),
                Err(_) => Decision::Undecided(Unavailable::Unreadable),
            },
            Self::NotStarted => Decision::NotOpen(State::Scheduled),
            Self::Ended => Decision::NotOpen(State::Ended),
            Self::Paused => Decision::NotOpen(State::Paused),
            Self::LimitReached => Decision::Refused(Refusal::LimitReached),
            Self::Held => Decision::Refused(Refusal::SoldOut { may_return: true }),
            Self::SoldOut => Decision::Refused(Refusal::SoldOut { may_return: false }),
            Self::NotEnoughStock => Decision::Refused(Refusal::NotEnoughStock),
            Self::PassSpent => Decision::PassSpent,
            Self::Barred => Decision::Barred,
            Self::Backlog => {
                metrics().bounds_passed.with("backlog").inc();
                Decision::Undecided(Unavailable::Backlog)
            }
        }
    }
}

impl Redis {
    fn encode(&self, id: &SaleId, batch: &[Reservation]) -> (Vec<String>, [Vec<u8>; 3]) {
        let (offer, sale) = (&batch[0].offer, &batch[0].offer.sale);
        let (items, carts, cart_of) = distinct_carts(offer, batch);
        let (orders, baskets) = (batch.iter().map(|request| &*request.order), carts.iter().map(|cart| cart.basket));
        let body = record::write_entry(orders.clone(), &cart_of, &sale.spec.currency, &baskets.collect::<Vec<_>>());
        let digests: Vec<_> = orders.map(|order| order.buyer.digest().to_be_bytes()).collect();
        let repeats = digests.iter().collect::<HashSet<_>>().len() < batch.len();
        let keys = self.0.keys.sale(id, items.iter().copied());
        let call = pack(&Call {
            sale: id,
            version: sale.version,
            deadline: (Timestamp::now() + CALL_TIMEOUT).ms() + batch[0].clock_offset_ms,
            starts_at: sale.spec.starts_at.ms(),
            ends_at: sale.spec.ends_at.ms(),
            paused: sale.paused,
            limit: sale.spec.limit_per_buyer,
            max_orders: sale.max_orders_per_buyer(),
            max_backlog: self.0.max_backlog,
            max_backlog_bytes: self.0.max_backlog_bytes,
            channel: &self.0.keys.stock_channel,
            wake: &self.0.keys.wake_channel,
            origin: &self.0.origin,
            repeats,
            items,
            carts,
        });
        (keys, [call, body, digests.into_flattened()])
    }
}

/// The items and carts of a batch, each once, and for each request its cart's index from 1.
fn distinct_carts<'a>(offer: &Offer, batch: &'a [Reservation]) -> (Vec<&'a ItemId>, Vec<Cart<'a>>, Vec<usize>) {
    let (mut items, mut carts) = (Vec::new(), Vec::new());
    let (mut item_index, mut cart_index) = (HashMap::default(), HashMap::default());
    let mut line = |line: &'a crate::model::Line| {
        let index = *item_index.entry(&line.item).or_insert_with(|| {
            items.push(&line.item);
            items.len()
        });
        Line { item: &line.item, index, quantity: line.quantity, limit: offer.limit_of(&line.item) }
    };
    let cart_of = batch.iter().map(|Reservation { order, barred, .. }| {
        *cart_index.entry((order.basket.json(), *barred)).or_insert_with(|| {
            let lines = order.basket.lines().iter().map(&mut line).collect();
            carts.push(Cart { basket: &order.basket, units: order.basket.units(), barred: *barred, lines });
            carts.len()
        })
    });
    let cart_of = cart_of.collect();
    (items, carts, cart_of)
}
