//! A whole room, as its log's entries make it. It is a pure function of the secret and the log, so replicas that have
//! read equally far agree on every place, turn and pass.

use foldhash::HashMap;

use super::{
    entry::{Alias, Entry, Mark, Place, Step},
    line::{Line, Standing},
    ticket::Ticket,
};
use crate::{
    guard::{Purpose, Seal},
    model::{ItemId, Timestamp},
};

/// The clock stops this long after the last step. While a store is down or no worker runs, nobody's time runs out.
pub const STALL_MS: u64 = 3_000;

/// Growing one map of a million places would hold up polls for tens of milliseconds.
const SHARDS: usize = 64;

pub struct Lines {
    seal: Seal,
    lines: Vec<Line>,
    by_item: HashMap<ItemId, u32>,
    places: [HashMap<Alias, Place>; SHARDS],
    people: usize,
    drawn: bool,
    mark: Mark,
}

impl Lines {
    pub fn new(seal: Seal) -> Self {
        let places = std::array::from_fn(|_| HashMap::default());
        Self {
            seal,
            lines: vec![],
            by_item: HashMap::default(),
            places,
            people: 0,
            drawn: false,
            mark: Mark::default(),
        }
    }

    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Join { buyer, item, leaving } if self.place_of(buyer) == leaving => {
                let line = self.by_item.get(&item).copied().unwrap_or_else(|| self.open_line(item));
                let number = self.lines[line as usize].join();
                self.places[buyer as usize % SHARDS].insert(buyer, Place { line, number });
                self.people += usize::from(leaving.is_none());
            }
            Entry::Draw if !self.drawn => {
                self.drawn = true;
                self.lines.iter_mut().for_each(Line::draw);
            }
            Entry::Claim { buyer, place, until } if self.place_of(buyer) == Some(place) => {
                self.lines[place.line as usize].claim(place.number, until);
            }
            Entry::Step(step) if step.mark.steps == self.mark.steps + 1 => self.step(*step),
            // Overtaken by an earlier entry.
            _ => {}
        }
    }

    fn open_line(&mut self, item: ItemId) -> u32 {
        let line = self.lines.len() as u32;
        self.by_item.insert(item.clone(), line);
        let shuffle_key = self.seal.derive(Purpose::Shuffle, &item);
        self.lines.push(Line::new(line, item, shuffle_key, self.drawn));
        line
    }

    fn step(&mut self, step: Step) {
        self.mark = step.mark;
        for (line, rank) in step.spent.into_iter().filter_map(line_and_rank) {
            // The id of a shop's pass names no line.
            if let Some(line) = self.lines.get_mut(line as usize) {
                line.spend(rank);
            }
        }
        self.lines.iter_mut().for_each(|line| line.lapse(step.mark.clock));
        for (line, turns) in step.calls {
            self.lines[line as usize].call(turns, step.claim_by);
        }
    }

    pub fn place_of(&self, buyer: Alias) -> Option<Place> {
        self.places[buyer as usize % SHARDS].get(&buyer).copied()
    }

    pub fn ticket(&self, place: Place) -> Ticket {
        let line = &self.lines[place.line as usize];
        Ticket { item: line.item.clone(), number: place.number, late: line.is_late(place.number) }
    }

    pub fn line(&self, item: &ItemId) -> Option<(u32, &Line)> {
        self.by_item.get(item).map(|&line| (line, &self.lines[line as usize]))
    }

    pub fn standing(&self, ticket: &Ticket, now: Timestamp) -> Standing {
        match self.line(&ticket.item) {
            Some((_, line)) => line.standing(ticket.number, ticket.late, self.clock(now)),
            None => Standing::Waiting { ahead: ticket.late.then_some(ticket.number) },
        }
    }

    /// The room's clock: the milliseconds for which admission has run.
    pub fn clock(&self, now: Timestamp) -> u64 {
        let since = (now.ms() - self.mark.at_ms).clamp(0, STALL_MS as i64) as u64;
        self.mark.clock + if self.mark.running { since } else { 0 }
    }

    pub fn all(&self) -> &[Line] {
        &self.lines
    }

    pub fn mark(&self) -> Mark {
        self.mark
    }

    pub fn is_drawn(&self) -> bool {
        self.drawn
    }

    pub fn awaits_draw(&self) -> bool {
        !self.drawn && self.people > 0
    }

    pub fn people(&self) -> usize {
        self.people
    }
}

/// Never zero, and never the same for two turns.
pub fn pass_id(line: u32, rank: u32) -> u64 {
    (u64::from(line) + 1) << 32 | u64::from(rank)
}

fn line_and_rank(pass_id: u64) -> Option<(u64, u32)> {
    Some(((pass_id >> 32).checked_sub(1)?, pass_id as u32))
}
