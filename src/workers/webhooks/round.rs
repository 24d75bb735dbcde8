//! One round of deliveries under a lease: the next page of a sale's feed, and the retries that are due.
//!
//! An event that fails is set aside and the cursor passes it. A receiver that is down would turn the whole feed into
//! retries that way, so a run of such failures ends the round, and the next one comes later and later.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::Instant;

use super::sender::{Failure, Sender};
use crate::{
    model::{Blame, Event, Retry, Unavailable, doubling_wait},
    mysql::{Lane, Lease, Mysql, Round},
    telemetry::metrics,
};

pub const PAGE: usize = 512;
/// No delivery starts later than this, so that a slow receiver's other sales get their turn.
const STARTING: Duration = Duration::from_secs(5);
/// Once caught up, events gather for this long, so that a trickle does not cost MySQL two commits each.
const GATHERING: Duration = Duration::from_millis(200);
const REST_AFTER_REFUSALS: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);

pub async fn run(mysql: &Mysql, sender: &Sender, lease: &Lease) -> Result<Round, Unavailable> {
    let started = Instant::now();
    let fresh = mysql.events(Lane::Webhooks, &lease.sale, lease.position, PAGE).await?;
    let due: Vec<_> = lease.retries.iter().map(|retry| retry.sequence..=retry.sequence).collect();
    let again = mysql.events_within(Lane::Webhooks, &lease.sale, &due).await?;

    // In turns, so that neither kind starves the other when a round ends early.
    let waiting: Vec<_> = (0..PAGE).flat_map(|index| [fresh.get(index), again.get(index)]).flatten().collect();
    let mut waiting = waiting.into_iter();
    let (mut tally, mut flying) = (Tally::new(lease), FuturesUnordered::new());
    let at_once = sender.settings.concurrency;
    loop {
        while flying.len() < at_once
            && !tally.round.is_suspended
            && tally.down_in_a_row < at_once
            && started.elapsed() < STARTING
            && let Some(event) = waiting.next()
        {
            tally.round.position = tally.round.position.max(event.sequence);
            if sender.settings.wants(event.kind) {
                flying.push(async move { (event, sender.send(event).await) });
            } else {
                tally.done(event);
            }
        }
        match flying.next().await {
            Some((event, Ok(()))) => tally.delivered(event),
            Some((event, Err(failure))) => {
                // Stored at once, so that other replicas stop before this round's slowest delivery has ended.
                if let Some(suspension) = failure.get_suspension() {
                    mysql.suspend_receiver(lease, suspension).await?;
                    tally.round.is_suspended = true;
                }
                tally.failed(event, failure, started.elapsed());
            }
            None => break,
        }
    }
    let more = waiting.next().is_some() || fresh.len() == PAGE || again.len() == PAGE;
    Ok(tally.finish(more))
}

struct Tally<'a> {
    lease: &'a Lease,
    round: Round,
    /// Whether any answer showed that the receiver is up.
    answered: bool,
    down_in_a_row: usize,
}

impl<'a> Tally<'a> {
    fn new(lease: &'a Lease) -> Self {
        let round = Round { position: lease.position, down_rounds: lease.down_rounds, ..Round::default() };
        Self { lease, round, answered: false, down_in_a_row: 0 }
    }

    fn done(&mut self, event: &Event) {
        if event.sequence <= self.lease.position {
            self.round.done.push(event.sequence);
        }
    }

    fn delivered(&mut self, event: &Event) {
        metrics().webhook_deliveries.with("delivered").inc();
        self.round.delivered += 1;
        (self.answered, self.down_in_a_row) = (true, 0);
        self.done(event);
    }

    fn failed(&mut self, event: &Event, failure: Failure, into_round: Duration) {
        let now = self.lease.taken_at + into_round;
        let earlier = self.lease.retries.iter().find(|retry| retry.sequence == event.sequence).copied();
        let retry = earlier.unwrap_or(Retry::untried(event.sequence, event.timestamp, now));
        let mut retry = retry.failed(failure.blame, now, rand::random());
        if failure.is_gone {
            // Never abandoned, and due as soon as a replay enables the receiver.
            retry.due_at = Some(now);
        } else if let Some(delay) = failure.retry_after {
            retry.due_at = retry.due_at.map(|due_at| due_at.max(now + delay));
        }
        metrics().webhook_deliveries.with(if retry.due_at.is_some() { "failed" } else { "abandoned" }).inc();
        self.round.failed.push(retry);
        self.round.last_error = Some(failure.cause);
        match failure.blame {
            Blame::Receiver => self.down_in_a_row += 1,
            Blame::Event => (self.answered, self.down_in_a_row) = (true, 0),
        }
    }

    fn finish(mut self, more: bool) -> Round {
        let round = &mut self.round;
        if self.answered {
            round.down_rounds = 0;
        }
        round.rest = if round.delivered > 0 || round.failed.is_empty() {
            if more { Duration::ZERO } else { GATHERING }
        } else if self.answered {
            REST_AFTER_REFUSALS
        } else {
            round.down_rounds = round.down_rounds.saturating_add(1);
            doubling_wait(self.lease.down_rounds, LONGEST_REST, rand::random())
        };
        self.round
    }
}
