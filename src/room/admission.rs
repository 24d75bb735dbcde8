//! Takes one step of admission: reads the stores, plans, and writes the step to the log. Any number of workers may do
//! this at once, since only the first step that follows a given one counts.

use std::time::Duration;

use foldhash::HashMap;

use super::{
    Rooms,
    entry::Entry,
    line::Line,
    lines::Lines,
    pace::{Observed, plan},
};
use crate::{
    cache::{CachedSale, View},
    model::{Access, Availability, Item, ItemId, State, Timestamp, Unavailable},
    sync::Stores,
};

/// A worker leaves a room alone if another has stepped it this recently.
const SHORTEST_STEP: Duration = Duration::from_millis(80);
const EVENTS_PER_STEP: usize = 4096;

impl Rooms {
    pub async fn admit(&self, sale: &CachedSale, stores: &Stores) -> Result<(), Unavailable> {
        let view = sale.view().clone();
        let (definition, state) = (&view.offer.sale, sale.state(&view, Timestamp::now()));
        let room = self.get(&sale.id, definition.version).filter(|_| definition.spec.access == Access::Room);
        let Some(room) = room.filter(|_| state != State::Ended) else { return Ok(()) };
        // An empty room is drawn only when someone comes, so that a start that is put off still has its draw ahead.
        if state != State::Scheduled && room.lines.read().awaits_draw() {
            room.append(&[Entry::Draw]).await?;
        }
        let open = state == State::Open;
        if !has_work(&room.lines.read(), &view, open) || !room.read_on().await? {
            return Ok(());
        }

        let now = Timestamp::now();
        let (last, items) = {
            let lines = room.lines.read();
            (lines.mark(), waited_for(&lines, &view).map(|(item, _)| item.clone()).collect::<Vec<_>>())
        };
        if now.since(Timestamp::from_ms(last.at_ms)) < SHORTEST_STEP {
            return Ok(());
        }
        let (spent, orders_seen) = stores.mysql.passes_spent(&sale.id, last.orders_seen, EVENTS_PER_STEP).await?;
        // Asked even if nobody waits: while Redis cannot take orders, no step is taken and the clock stalls.
        let reading = stores.redis.read(&sale.id, definition.version, &items, None).await?;
        if !reading.state.open || reading.state.version != definition.version {
            return Ok(());
        }
        let stock: HashMap<_, _> = items.iter().zip(reading.items).collect();
        let available = |item: &Item| stock.get(&item.id).map_or(0, |counts| counts.available() as u64);
        let step = {
            let lines = room.lines.read();
            let observed = Observed { now, open, spent, orders_seen, available };
            (lines.mark() == last).then(|| plan(&lines, definition, observed)).flatten()
        };
        match step {
            Some(step) => room.append(&[Entry::Step(step.into())]).await,
            None => Ok(()),
        }
    }
}

/// The sale's items that people wait for, each with its availability as the cache has it.
fn waited_for<'a>(lines: &'a Lines, view: &'a View) -> impl Iterator<Item = (&'a ItemId, Availability)> {
    let waiting = lines.all().iter().filter(|line| line.counts().waiting > 0);
    waiting.filter_map(|line| Some((&line.item, view.availability(view.offer.index_of(&line.item)?))))
}

/// A room that is paused, or whose lines only wait for units to return, costs no store call.
fn has_work(lines: &Lines, view: &View, open: bool) -> bool {
    let can_call = || waited_for(lines, view).any(|(_, availability)| availability == Availability::Available);
    lines.is_drawn() && (open || lines.mark().running) && (lines.all().iter().any(Line::needs_clock) || can_call())
}
