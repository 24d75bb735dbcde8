//! Plans one step of admission: how many turns the pace allows, and which lines have stock to serve them.

use super::{
    entry::{Mark, Step},
    line::Line,
    lines::{Lines, STALL_MS},
};
use crate::model::{Item, Sale, Timestamp};

/// The pace is counted in thousandths of a turn, which is what one a second earns in a millisecond.
const TURN: u64 = 1000;
/// How much unused pace is kept: enough to make up for a late step, too little for a rush.
const BURST_MS: u64 = 400;
/// While nothing happens, steps are written only to keep the clock from stalling.
const HEARTBEAT_MS: u64 = STALL_MS / 3;

/// What the stores said, in this order: a pass that is seen spent has then also left the stock, so a unit is never
/// counted as free of both its pass and its order.
pub struct Observed<F> {
    /// When the reading began.
    pub now: Timestamp,
    pub open: bool,
    pub spent: Vec<u64>,
    pub orders_seen: u64,
    /// Units of an item that nobody holds.
    pub available: F,
}

/// `None` if a step would change nothing.
pub fn plan(lines: &Lines, sale: &Sale, observed: Observed<impl Fn(&Item) -> u64>) -> Option<Step> {
    let (last, clock) = (lines.mark(), lines.clock(observed.now));
    let running = observed.open;
    let pace = sale.spec.room.unwrap_or_default();
    let rate = u64::from(pace.admit_per_s);
    let most = rate * BURST_MS + rate.min(1) * (TURN - 1);
    // The first step finds the credit full, so that the first turn comes at the start however slow the pace is.
    let credit = if last.steps == 0 { most } else { most.min(last.credit + rate * (clock - last.clock)) };

    let wanted = sale.spec.items.iter().filter(|_| running).filter_map(|item| {
        let (index, line) = lines.line(&item.id)?;
        let limit = item.limit_per_buyer.map_or(sale.spec.limit_per_buyer, |own| own.min(sale.spec.limit_per_buyer));
        Some((index, turns_served(line, (observed.available)(item), limit.get())))
    });
    let calls = share(credit / TURN, wanted.filter(|(_, turns)| *turns > 0).collect(), last.steps);

    let beat = clock - last.clock >= HEARTBEAT_MS && lines.all().iter().any(Line::needs_clock);
    let lapses = lines.all().iter().any(|line| line.has_lapses(clock));
    if calls.is_empty() && running == last.running && observed.orders_seen == last.orders_seen && !beat && !lapses {
        return None;
    }
    let given: u64 = calls.iter().map(|(_, turns)| u64::from(*turns)).sum();
    let mark = Mark {
        steps: last.steps + 1,
        at_ms: observed.now.ms().max(last.at_ms),
        clock,
        running,
        credit: credit - given * TURN,
        orders_seen: observed.orders_seen,
    };
    Some(Step { mark, spent: observed.spent, calls, claim_by: clock + u64::from(pace.claim_window_s()) * 1000 })
}

/// How many more of a line would each find a unit, even if everyone before them took their whole limit.
///
/// Turns that lapse in this very step still count as out, since a claim may reach the log first.
fn turns_served(line: &Line, available: u64, limit: u32) -> u32 {
    let counts = line.counts();
    let servable = available.div_ceil(limit.into()).saturating_sub((counts.called + counts.passes).into());
    servable.min(counts.waiting.into()) as u32
}

/// Shares turns equally between lines; what one cannot use goes to the others. Odd turns go to other lines at each
/// step, chosen by `step` at random so that no rhythm of steps can starve a line.
fn share(mut turns: u64, mut wanted: Vec<(u32, u32)>, step: u64) -> Vec<(u32, u32)> {
    wanted.sort_by_key(|(line, _)| xxhash_rust::xxh3::xxh3_64_with_seed(&line.to_le_bytes(), step));
    wanted.truncate(turns as usize);
    wanted.sort_by_key(|(_, wants)| *wants);
    let mut lines_left = wanted.len() as u64;
    for (_, wants) in &mut wanted {
        *wants = u64::from(*wants).min(turns / lines_left) as u32;
        turns -= u64::from(*wants);
        lines_left -= 1;
    }
    wanted
}
