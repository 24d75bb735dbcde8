//! One item's line. Waiting people are only a count; a turn or a pass is remembered until it lapses.
//!
//! By rank: `0..closed_calls` have a pass or have lapsed, `closed_calls..called` may still claim one, the rest wait.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use foldhash::HashMap;

use super::shuffle;
use crate::model::{ItemId, LineCounts};

/// A purchase that showed its pass just in time may still be on its way to Redis, so its unit is not offered again yet.
const GRACE_MS: u64 = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Waiting {
        ahead: Option<u32>,
    },
    /// It is this place's turn, and nobody has claimed it.
    Called,
    Admitted {
        line: u32,
        rank: u32,
        until: u64,
    },
    Lapsed,
}

/// The turns that one step gave out.
struct Call {
    /// The rank after its last.
    end: u32,
    claim_by: u64,
    unclaimed: u32,
}

struct Claimed {
    until: u64,
    spent: bool,
}

pub struct Line {
    index: u32,
    pub item: ItemId,
    shuffle_key: u64,
    joined: u32,
    /// How many had joined at the draw.
    drawn: Option<u32>,
    called: u32,
    closed_calls: u32,
    calls: VecDeque<Call>,
    passes: HashMap<u32, Claimed>,
    /// The passes' times and ranks, soonest first.
    expiries: BinaryHeap<Reverse<(u64, u32)>>,
    unclaimed: u32,
    unspent: u32,
    spent: u32,
}

impl Line {
    pub fn new(index: u32, item: ItemId, shuffle_key: u64, drawn: bool) -> Self {
        Self {
            index,
            item,
            shuffle_key,
            joined: 0,
            drawn: drawn.then_some(0),
            called: 0,
            closed_calls: 0,
            calls: VecDeque::new(),
            passes: HashMap::default(),
            expiries: BinaryHeap::new(),
            unclaimed: 0,
            unspent: 0,
            spent: 0,
        }
    }

    /// The newcomer's number.
    pub fn join(&mut self) -> u32 {
        self.joined += 1;
        self.joined - 1
    }

    pub fn draw(&mut self) {
        self.drawn.get_or_insert(self.joined);
    }

    pub fn is_late(&self, number: u32) -> bool {
        self.drawn.is_some_and(|drawn| number >= drawn)
    }

    fn rank(&self, number: u32) -> Option<u32> {
        self.drawn.map(|drawn| if number < drawn { shuffle::rank(self.shuffle_key, drawn, number) } else { number })
    }

    /// `late` is what the ticket says, which gives a rank even before this replica has read the draw.
    pub fn standing(&self, number: u32, late: bool, clock: u64) -> Standing {
        let Some(rank) = self.rank(number).or(late.then_some(number)) else { return Standing::Waiting { ahead: None } };
        if rank >= self.called {
            return Standing::Waiting { ahead: Some(rank - self.called) };
        }
        match self.passes.get(&rank) {
            Some(&Claimed { until, spent: false }) if clock < until => {
                Standing::Admitted { line: self.index, rank, until }
            }
            None if rank >= self.closed_calls => Standing::Called,
            _ => Standing::Lapsed,
        }
    }

    pub fn call(&mut self, turns: u32, claim_by: u64) {
        self.called += turns;
        self.unclaimed += turns;
        self.calls.push_back(Call { end: self.called, claim_by, unclaimed: turns });
    }

    pub fn claim(&mut self, number: u32, until: u64) {
        let open = |rank: &u32| *rank >= self.closed_calls && !self.passes.contains_key(rank);
        let Some(rank) = self.rank(number).filter(open) else { return };
        let Some(call) = self.calls.get_mut(self.calls.partition_point(|call| call.end <= rank)) else { return };
        call.unclaimed -= 1;
        self.unclaimed -= 1;
        self.unspent += 1;
        self.passes.insert(rank, Claimed { until, spent: false });
        self.expiries.push(Reverse((until, rank)));
    }

    /// An order may be stored after its pass has been forgotten. It then only moves from lapsed to used.
    pub fn spend(&mut self, rank: u32) {
        match self.passes.get_mut(&rank) {
            Some(Claimed { spent: true, .. }) => return,
            Some(pass) => (pass.spent, self.unspent) = (true, self.unspent - 1),
            None => {}
        }
        self.spent += 1;
    }

    pub fn lapse(&mut self, clock: u64) {
        while let Some(call) = self.calls.pop_front_if(|call| call.claim_by <= clock) {
            self.unclaimed -= call.unclaimed;
            self.closed_calls = call.end;
        }
        while let Some(rank) = self.expired_pass(clock) {
            self.expiries.pop();
            self.unspent -= u32::from(self.passes.remove(&rank).is_some_and(|pass| !pass.spent));
        }
    }

    /// A pass is kept while its call is open, or its turn could be claimed again.
    fn expired_pass(&self, clock: u64) -> Option<u32> {
        let &Reverse((until, rank)) = self.expiries.peek()?;
        (until.saturating_add(GRACE_MS) <= clock && rank < self.closed_calls).then_some(rank)
    }

    pub fn has_lapses(&self, clock: u64) -> bool {
        self.calls.front().is_some_and(|call| call.claim_by <= clock) || self.expired_pass(clock).is_some()
    }

    /// Whether anything here lapses with time.
    pub fn needs_clock(&self) -> bool {
        !self.calls.is_empty() || !self.passes.is_empty()
    }

    pub fn counts(&self) -> LineCounts {
        LineCounts {
            joined: self.joined,
            waiting: self.joined - self.called,
            called: self.unclaimed,
            passes: self.unspent,
            used: self.spent,
            lapsed: self.called.saturating_sub(self.unclaimed + self.unspent + self.spent),
        }
    }
}
