//! One sale as a replica sees it, and the decision to refuse a purchase without asking Redis.

use std::sync::{
    Arc,
    atomic::{
        AtomicBool, AtomicI64, AtomicU8, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use arc_swap::{ArcSwap, ArcSwapOption, Guard};
use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};

use super::{Document, Flags, Rounds};
use crate::{
    model::{Availability, Basket, BuyerId, ItemId, Offer, Problem, Sale, SaleId, State, Timestamp, sold_out},
    telemetry::metrics,
};

const AVAILABILITIES: [Availability; 3] = [Availability::Available, Availability::Held, Availability::SoldOut];
const STATES: [State; 4] = [State::Scheduled, State::Open, State::Paused, State::Ended];

/// One version of the sale, with what was last read of its items.
pub struct View {
    pub offer: Arc<Offer>,
    availability: Vec<AtomicU8>,
    /// Moves with every change of availability.
    pub(super) revision: AtomicU64,
    pub(super) document: ArcSwapOption<Document>,
    pub(super) item_flags: Vec<String>,
    /// A flag for each state says: the sale was in it when Redis was read, with all its winners.
    pub(super) state_flags: [String; 4],
}

impl View {
    fn new(sale: Sale, before: Option<&View>) -> Self {
        let availability = |item: &crate::model::Item| {
            let known = before.and_then(|before| Some(before.availability(before.offer.index_of(&item.id)?)));
            let opening = if item.stock > 0 { Availability::Available } else { Availability::SoldOut };
            AtomicU8::new(known.unwrap_or(opening) as u8)
        };
        Self {
            availability: sale.spec.items.iter().map(availability).collect(),
            revision: AtomicU64::new(0),
            document: ArcSwapOption::empty(),
            item_flags: sale.item_ids().map(|item| format!("{}/{item}", sale.id)).collect(),
            state_flags: STATES.map(|state| format!("{}#{state:?}", sale.id)),
            offer: Arc::new(Offer::new(sale)),
        }
    }

    /// Of the item at this place in the sale's list.
    pub fn availability(&self, index: usize) -> Availability {
        AVAILABILITIES[usize::from(self.availability[index].load(Relaxed))]
    }

    pub(super) fn set_availability(&self, index: usize, availability: Availability) {
        if self.availability[index].swap(availability as u8, Relaxed) != availability as u8 {
            self.revision.fetch_add(1, Release);
        }
    }
}

/// What has been called into doubt since the last read was sent.
#[derive(Default)]
pub(super) struct Doubts {
    pub all: bool,
    pub items: HashSet<ItemId>,
}

pub struct CachedSale {
    pub id: SaleId,
    view: ArcSwap<View>,
    settled: AtomicBool,
    pub(super) clock_offset_ms: AtomicI64,
    /// The digests of all buyers who have an order.
    pub(super) winners: RwLock<HashSet<u64>>,
    pub(super) flags: Flags,
    /// Flags are set and cleared only under this lock, so a slow "sold out" reply cannot overtake an invalidation.
    pub(super) doubts: Mutex<Doubts>,
    pub(super) rounds: Rounds,
}

impl CachedSale {
    pub(super) fn new(sale: Sale, settled: bool, flags: Flags) -> Self {
        Self {
            id: sale.id.clone(),
            view: ArcSwap::from_pointee(View::new(sale, None)),
            settled: AtomicBool::new(settled),
            clock_offset_ms: AtomicI64::new(0),
            winners: RwLock::default(),
            flags,
            doubts: Mutex::default(),
            rounds: Rounds::default(),
        }
    }

    /// For a moment's use: do not keep it across an await.
    pub fn view(&self) -> Guard<Arc<View>> {
        self.view.load()
    }

    pub fn offer(&self) -> Arc<Offer> {
        self.view.load().offer.clone()
    }

    /// A settled sale has left Redis, and MySQL answers for it.
    pub fn is_settled(&self) -> bool {
        self.settled.load(Acquire)
    }

    /// How far Redis's clock, which opens and ends the sale, is ahead of ours.
    pub fn clock_offset_ms(&self) -> i64 {
        self.clock_offset_ms.load(Relaxed)
    }

    pub fn state(&self, view: &View, now: Timestamp) -> State {
        view.offer.sale.state(Timestamp::from_ms(now.ms() + self.clock_offset_ms()))
    }

    /// The refusal that Redis would give to a buyer with no order, if this replica is sure of it.
    pub fn refusal(&self, basket: &Basket, now: Timestamp) -> Option<Problem> {
        let view = self.view.load();
        let state = self.state(&view, now);
        match state.refusal() {
            Some(problem) => self.flags.is_set(&view.state_flags[state as usize]).then_some(problem),
            None => {
                let flagged = basket.lines().iter().filter_map(|line| {
                    let index = view.offer.index_of(&line.item)?;
                    let availability = view.availability(index);
                    let gone = availability != Availability::Available && self.flags.is_set(&view.item_flags[index]);
                    gone.then_some(availability)
                });
                Some(sold_out(flagged).filter(|_| view.offer.allows(basket))?.problem(&self.id))
            }
        }
    }

    /// Call it after [`Self::refusal`]: whoever won before the flag was set is known by then, unless settling has just
    /// emptied the set.
    pub fn may_have_order(&self, buyer: &BuyerId) -> bool {
        self.winners.read().contains(&buyer.digest()) || self.is_settled()
    }

    /// For a buyer who has just won one item while another is flagged, so that their next request reaches Redis.
    pub fn note_winner(&self, buyer: &BuyerId) {
        if self.view.load().item_flags.len() > 1 {
            self.winners.write().insert(buyer.digest());
        }
    }

    /// Redis has said "sold out". If this replica did not know, a message was lost, so it reads now.
    pub fn note_sold_out(&self, basket: &Basket) {
        let view = self.view.load();
        let mut indexes = basket.lines().iter().filter_map(|line| view.offer.index_of(&line.item));
        if indexes.all(|index| view.availability(index) == Availability::Available) {
            self.rounds.nudge();
        }
    }

    /// Waits for a fresh read from Redis. Callers at one time share one.
    pub async fn reread(&self) {
        self.doubt_all();
        self.rounds.caught_up().await;
    }

    pub async fn reread_item(&self, item: &ItemId) {
        self.doubt_item(item);
        self.rounds.caught_up().await;
    }

    pub(super) fn doubt_item(&self, item: &str) {
        metrics().cache_invalidations.inc();
        let mut doubts = self.doubts.lock();
        let view = self.view.load();
        let Some(index) = view.offer.index_of(item) else {
            drop(doubts);
            return self.doubt_all();
        };
        if doubts.items.is_empty() {
            view.state_flags.iter().for_each(|flag| self.flags.clear(flag));
        }
        self.flags.clear(&view.item_flags[index]);
        doubts.items.insert(view.offer.sale.spec.items[index].id.clone());
        self.rounds.nudge();
    }

    pub(super) fn doubt_all(&self) {
        let mut doubts = self.doubts.lock();
        if !std::mem::replace(&mut doubts.all, true) {
            self.clear_flags();
        }
        self.rounds.nudge();
    }

    pub(super) fn clear_flags(&self) {
        let view = self.view.load();
        let gone = (0..view.item_flags.len()).filter(|index| view.availability(*index) != Availability::Available);
        gone.map(|index| &view.item_flags[index]).chain(&view.state_flags).for_each(|flag| self.flags.clear(flag));
    }

    /// Both stores tell of new versions, and the highest wins.
    pub fn learn(&self, sale: Sale) {
        let mut doubts = self.doubts.lock();
        let before = self.view.load_full();
        if sale.version > before.offer.sale.version {
            self.clear_flags();
            self.view.store(Arc::new(View::new(sale, Some(&before))));
            doubts.all = true;
            self.rounds.nudge();
        }
    }

    pub(super) fn set_settled(&self, settled: bool) {
        if self.settled.swap(settled, Release) != settled {
            self.doubt_all();
        }
    }
}
