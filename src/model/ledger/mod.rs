//! One transaction's view of a sale, and every rule by which it changes.
//!
//! `mysql` locks the sale and loads the rows that a step needs, the methods here decide, and `mysql` stores the
//! [`Effects`]. Counters, events and the change for Redis move together here and nowhere else.

mod items;
mod orders;

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use smallvec::SmallVec;

pub use orders::{Command, Outcome};

use super::{
    BuyerId, Change, Counts, EventType, ItemId, Order, OrderId, Payment, Reference, SaleId, Subject, Timestamp,
};

/// A place in a sale's queue. The hash covers all that came before, so a rewound Redis cannot pass for the real one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub epoch: u64,
    pub number: u64,
    pub hash: u64,
    /// The units reserved in this epoch, up to here.
    pub units: u64,
}

impl Cursor {
    pub fn start_of(epoch: u64) -> Self {
        Self { epoch, ..Self::default() }
    }
}

/// The row that is a sale's lock.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub sale: SaleId,
    pub version: u64,
    pub limit_per_buyer: NonZeroU32,
    pub payment_window: Duration,
    pub ends_at: Timestamp,
    /// Queue entries of earlier epochs belong to a deleted sale of the same name.
    pub first_epoch: u64,
    /// The last queue entry that is stored.
    pub cursor: Cursor,
    /// The last event.
    pub sequence: u64,
    /// The last change for Redis.
    pub change: u64,
    /// How many order rows there are.
    pub orders: u64,
    pub settled: bool,
    pub deleted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ItemRow {
    pub counts: Counts,
    /// The total that Redis has been told of. It differs from `counts.total` after an outside edit.
    pub announced: i64,
    pub limit_per_buyer: Option<NonZeroU32>,
    pub has_orders: bool,
}

/// What a transaction has to store. Orders are named by their index in [`Ledger::orders`].
#[derive(Debug, Default)]
pub struct Effects {
    pub new_orders: Vec<usize>,
    pub changed_orders: BTreeMap<usize, SmallVec<[EventType; 2]>>,
    pub new_payments: Vec<Reference>,
    pub changed_payments: Vec<Reference>,
    pub final_cancellations: Vec<OrderId>,
    /// Added, changed or, if the ledger no longer has them, removed.
    pub items: BTreeSet<ItemId>,
    pub events: Vec<(EventType, Subject)>,
    pub change: Change,
}

#[derive(Debug)]
pub struct Ledger {
    pub head: Head,
    /// The head as it was locked.
    pub locked: Head,
    /// By MySQL's clock.
    pub now: Timestamp,
    pub items: BTreeMap<ItemId, ItemRow>,
    pub payments: HashMap<Reference, Payment>,
    /// The orders to which no late payment is applied: cancelled with `final`, or of a blocked buyer.
    pub late_payment_denials: HashSet<OrderId>,
    pub effects: Effects,
    orders: Vec<Order>,
    by_id: HashMap<OrderId, usize>,
    by_buyer: HashMap<BuyerId, SmallVec<[usize; 2]>>,
}

impl Ledger {
    pub fn new(head: Head, now: Timestamp) -> Self {
        Self {
            locked: head.clone(),
            head,
            now,
            items: BTreeMap::new(),
            payments: HashMap::default(),
            late_payment_denials: HashSet::default(),
            effects: Effects::default(),
            orders: Vec::new(),
            by_id: HashMap::default(),
            by_buyer: HashMap::default(),
        }
    }

    pub fn orders(&self) -> &[Order] {
        &self.orders
    }

    pub fn order(&self, id: OrderId) -> Option<&Order> {
        self.by_id.get(&id).map(|index| &self.orders[*index])
    }

    pub fn load_orders(&mut self, orders: Vec<Order>) {
        self.reserve(orders.len());
        orders.into_iter().for_each(|order| self.load_order(order));
    }

    /// Takes in a stored order, unless it has it already.
    pub fn load_order(&mut self, order: Order) {
        if !self.by_id.contains_key(&order.id) {
            self.keep(order);
        }
    }

    pub fn reserve(&mut self, orders: usize) {
        self.orders.reserve(orders);
        self.by_id.reserve(orders);
        self.by_buyer.reserve(orders);
    }

    fn keep(&mut self, order: Order) -> usize {
        let index = self.orders.len();
        self.by_id.insert(order.id, index);
        self.by_buyer.entry(order.buyer.clone()).or_default().push(index);
        self.orders.push(order);
        index
    }

    fn orders_of(&self, buyer: &BuyerId) -> impl Iterator<Item = &Order> + Clone {
        self.by_buyer.get(buyer).into_iter().flatten().map(|index| &self.orders[*index])
    }

    fn record(&mut self, kind: EventType, data: &impl Serialize) {
        let json = serde_json::to_string(data).expect("wire types have only string keys");
        self.effects.events.push((kind, Subject::Json(json)));
    }
}
