//! Whole drops against the room's rules alone, with a simulated crowd and clock.

use std::{collections::HashSet, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::{
    entry::{Entry, Step},
    line::Standing,
    lines::{Lines, STALL_MS, pass_id},
    pace::{Observed, plan},
};
use crate::{
    guard::Seal,
    model::{Item, ItemId, LineCounts, Sale, SaleSpec, Timestamp},
};

const TICK_MS: u64 = 100;

struct Drop {
    lines: Lines,
    sale: Sale,
    now: Timestamp,
    available: Vec<u64>,
    spent: Vec<u64>,
    orders: u64,
}

fn item(size: usize) -> ItemId {
    size.to_string().parse().unwrap()
}

impl Drop {
    fn new(seed: u64, stock: &[u64], limit: u32, room: Value) -> Self {
        let items = stock.iter().enumerate();
        let items: Vec<_> =
            items.map(|(size, stock)| json!({"id": item(size), "name": "Size", "price": 1, "stock": stock})).collect();
        let body = json!({
            "name": "Drop", "currency": "EUR", "starts_at": "2027-01-01T00:00:00Z", "ends_at": "2028-01-01T00:00:00Z",
            "limit_per_buyer": limit, "access": "room", "room": room, "items": items,
        });
        let spec = SaleSpec::from_json(body.to_string().as_bytes()).unwrap();
        Self {
            lines: Lines::new(Seal::new(&seed.to_le_bytes())),
            now: spec.starts_at,
            sale: Sale { id: "drop".parse().unwrap(), version: 1, paused: false, spec },
            available: stock.to_vec(),
            spent: vec![],
            orders: 0,
        }
    }

    /// Buyers `0..people` wait for the first size, in that order.
    fn with_line(mut self, people: u64) -> Self {
        self.lines.apply(Entry::Draw);
        (0..people).for_each(|buyer| self.join(buyer, 0));
        self
    }

    fn join(&mut self, buyer: u64, size: usize) {
        self.lines.apply(Entry::Join { buyer, item: item(size), leaving: None });
    }

    fn standing(&self, buyer: u64) -> Standing {
        self.lines.standing(&self.lines.ticket(self.lines.place_of(buyer).unwrap()), self.now)
    }

    fn claim(&mut self, buyer: u64) {
        let until = self.lines.clock(self.now) + u64::from(self.sale.spec.room.unwrap().pass_ttl_s.get()) * 1000;
        self.lines.apply(Entry::Claim { buyer, place: self.lines.place_of(buyer).unwrap(), until });
    }

    fn plan(&mut self) -> Option<Step> {
        let available = |item: &Item| self.available[item.id.parse::<usize>().unwrap()];
        let spent = std::mem::take(&mut self.spent);
        plan(
            &self.lines,
            &self.sale,
            Observed { now: self.now, open: !self.sale.paused, spent, orders_seen: self.orders, available },
        )
    }

    fn run(&mut self, ms: u64) {
        for _ in 0..ms / TICK_MS {
            self.now = self.now + Duration::from_millis(TICK_MS);
            if let Some(step) = self.plan() {
                self.lines.apply(Entry::Step(step.into()));
            }
        }
    }

    fn counts(&self, size: usize) -> LineCounts {
        self.lines.line(&item(size)).unwrap().1.counts()
    }

    fn turns_given(&self) -> u32 {
        self.lines.all().iter().map(|line| line.counts().joined - line.counts().waiting).sum()
    }
}

#[test]
fn twelve_sizes_with_uneven_demand_and_a_third_leaving_sell_out_at_the_set_pace() {
    const PACE: u64 = 20;
    let stock = [10, 20, 40, 80, 120, 160, 160, 120, 80, 40, 20, 10];
    let demand = [40, 50, 900, 200, 1500, 330, 400, 260, 700, 100, 300, 35];
    for seed in 0..3 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut drop = Drop::new(seed, &stock, 1, json!({"admit_per_s": PACE, "claim_s": 3}));
        let mut present = Vec::new();
        for (buyer, size) in (0..).zip((0..12).flat_map(|size| vec![size; demand[size]])) {
            drop.join(buyer, size);
            present.extend(random.random_ratio(2, 3).then_some((buyer, size)));
        }
        drop.lines.apply(Entry::Draw);
        let (mut ms, mut passes, mut winners) = (0, HashSet::new(), HashSet::new());
        while drop.available.iter().any(|&left| left > 0) {
            drop.run(TICK_MS);
            ms += TICK_MS;
            let turns = u64::from(drop.turns_given());
            assert!(turns <= PACE * (ms + 500) / 1000, "{turns} turns in {ms} ms");
            // The pace is kept for as long as there is plenty to give out, and the last units follow soon after.
            assert!(turns >= (PACE * ms / 1000).min(1100), "only {turns} turns in {ms} ms");
            assert!(ms <= turns * 1000 / PACE + 20_000, "{:?} are unsold after {ms} ms", drop.available);
            for size in 0..12 {
                let counts = drop.counts(size);
                assert!(u64::from(counts.called + counts.passes) <= drop.available[size], "size {size}: {counts:?}");
            }
            // Everyone polls once a second.
            for &(buyer, size) in present.iter().skip((ms / TICK_MS % 10) as usize).step_by(10) {
                if drop.standing(buyer) != Standing::Called {
                    continue;
                }
                drop.claim(buyer);
                let Standing::Admitted { line, rank, .. } = drop.standing(buyer) else { panic!("no pass for {buyer}") };
                let pass = pass_id(line, rank);
                assert!(passes.insert(pass) && winners.insert(buyer));
                drop.available[size] -= 1;
                drop.spent.push(pass);
                drop.orders += 1;
            }
        }
        assert_eq!(passes.len() as u64, stock.iter().sum::<u64>());
        let passed_over =
            |(buyer, _): &&(u64, usize)| !winners.contains(buyer) && drop.standing(*buyer) == Standing::Lapsed;
        assert_eq!(present.iter().filter(passed_over).count(), 0);
    }
}

/// How many of 100 units go to each tenth of 1,000 arrivals, summed over 50 seeds.
fn winners_by_arrival(before_the_start: bool) -> [u32; 10] {
    let mut winners = [0; 10];
    for seed in 0..50 {
        let mut drop = Drop::new(seed, &[100], 1, json!({"admit_per_s": 1000}));
        if !before_the_start {
            drop.lines.apply(Entry::Draw);
        }
        (0..1000).for_each(|buyer| drop.join(buyer, 0));
        drop.lines.apply(Entry::Draw);
        drop.run(1_000);
        for buyer in (0..1000).filter(|buyer| drop.standing(*buyer) == Standing::Called) {
            winners[buyer as usize / 100] += 1;
        }
    }
    winners
}

#[test]
fn arrival_order_predicts_winning_only_after_the_start() {
    let early = winners_by_arrival(true);
    assert_eq!(early.iter().sum::<u32>(), 5000);
    // A fair draw gives each tenth 500, with a standard deviation of 20.
    assert!(early.iter().all(|winners| (435..=565).contains(winners)), "{early:?}");
    assert_eq!(winners_by_arrival(false), [5000, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn no_more_passes_are_out_than_the_units_can_serve_at_the_limit() {
    let mut drop = Drop::new(0, &[10], 4, json!({})).with_line(50);
    drop.run(5_000);
    assert_eq!(drop.counts(0).called, 3);
}

#[test]
fn a_slow_pace_is_kept_and_none_admits_nobody() {
    for (pace, turns) in [(0, 0), (1, 21), (3, 61)] {
        let mut drop = Drop::new(0, &[100], 1, json!({"admit_per_s": pace})).with_line(100);
        drop.run(20_000);
        assert!((turns.max(1) - 1..=turns).contains(&drop.turns_given()), "{} at {pace}", drop.turns_given());
    }
}

#[test]
fn an_unclaimed_turn_and_an_unused_pass_lapse_and_the_next_in_line_is_called() {
    let mut drop = Drop::new(0, &[1], 1, json!({"claim_s": 3, "pass_ttl_s": 10})).with_line(3);
    drop.run(3_500);
    drop.claim(0);
    assert_eq!([0, 1].map(|buyer| drop.standing(buyer)), [Standing::Lapsed, Standing::Called]);
    drop.claim(1);
    drop.run(9_900);
    assert!(matches!(drop.standing(1), Standing::Admitted { .. }));
    assert_eq!(drop.standing(2), Standing::Waiting { ahead: Some(0) });
    drop.run(1_000);
    assert_eq!([1, 2].map(|buyer| drop.standing(buyer)), [Standing::Lapsed, Standing::Called]);
    assert_eq!(drop.counts(0), LineCounts { joined: 3, called: 1, lapsed: 2, ..LineCounts::default() });
}

#[test]
fn a_pause_or_an_outage_stops_admission_and_its_clocks() {
    let mut drop = Drop::new(0, &[2], 1, json!({"claim_s": 5, "pass_ttl_s": 5})).with_line(9);
    drop.run(TICK_MS);
    drop.claim(0);
    drop.sale.paused = true;
    drop.available[0] = 9;
    drop.run(60_000);
    assert_eq!(drop.turns_given(), 2);
    drop.sale.paused = false;
    drop.run(TICK_MS);
    drop.now = drop.now + Duration::from_secs(3600);
    drop.run(TICK_MS);
    assert!(matches!([0, 1].map(|buyer| drop.standing(buyer)), [Standing::Admitted { .. }, Standing::Called]));
    drop.run(5_000 - STALL_MS);
    assert_eq!([0, 1].map(|buyer| drop.standing(buyer)), [Standing::Lapsed; 2]);
}

#[test]
fn entries_that_race_or_repeat_never_give_out_more() {
    let mut drop = Drop::new(0, &[1], 1, json!({"claim_s": 2})).with_line(3);
    drop.join(0, 0);
    let first = drop.plan().unwrap();
    for step in [first.clone(), first] {
        drop.lines.apply(Entry::Step(step.into()));
    }
    // The claim reaches the log between the planning and the writing of the step that would have lapsed its turn.
    drop.now = drop.now + Duration::from_secs(2);
    let lapsing = drop.plan().unwrap();
    drop.claim(0);
    drop.claim(0);
    drop.claim(1);
    drop.lines.apply(Entry::Step(lapsing.into()));
    drop.run(1_000);
    assert_eq!(drop.counts(0), LineCounts { joined: 3, waiting: 2, passes: 1, ..LineCounts::default() });
}
