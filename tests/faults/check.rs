//! Judges a sale's history against P1 to P5. It shares no code with the product and never asks for its audit.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::history::{Ask, CURRENCY, Exchange, History, Ms, OrderRow, Purchase, Snapshot};

/// P6's bound: for this long after an order, a replica may not know that its buyer has one.
const STALE_MS: Ms = 1000;

/// Each finding begins with the promise that it breaks. The last snapshot must follow the last exchange.
pub fn check(history: &History) -> Vec<String> {
    let mut judge = Judge { history, moves: moves(history), findings: Vec::new() };
    for snapshot in &history.snapshots {
        judge.counters(snapshot);
        judge.one_row_for_a_key(snapshot);
        judge.payments(snapshot);
        for exchange in history.exchanges.iter().filter(|exchange| exchange.ended < snapshot.begun) {
            judge.is_stored(exchange, snapshot);
        }
    }
    let last = history.snapshots.last().expect("a history ends with a snapshot");
    judge.holdings(last);
    judge.was_asked_for(last);
    judge.answers();
    // A lasting fault shows in every snapshot.
    let mut seen = HashSet::new();
    judge.findings.retain(|finding| seen.insert(finding.clone()));
    judge.findings
}

/// One change of an item's total, however often it was sent.
struct Move {
    item: String,
    delta: i64,
    possible_from: Ms,
    certain_from: Ms,
}

fn moves(history: &History) -> Vec<Move> {
    let mut moves = HashMap::new();
    for exchange in history.exchanges.iter().filter(|exchange| exchange.succeeded() || exchange.is_unknown()) {
        let asked = match &exchange.ask {
            Ask::Adjust { key, item, delta } => vec![(key, item, *delta)],
            Ask::Refund { order, lost } => lost.iter().map(|(item, units)| (order, item, -units)).collect(),
            _ => continue,
        };
        for (key, item, delta) in asked {
            let new = Move { item: item.clone(), delta, possible_from: Ms::MAX, certain_from: Ms::MAX };
            let known = moves.entry((key, item)).or_insert(new);
            known.possible_from = known.possible_from.min(exchange.sent);
            if exchange.succeeded() {
                known.certain_from = known.certain_from.min(exchange.ended);
            }
        }
    }
    moves.into_values().collect()
}

struct Judge<'a> {
    history: &'a History,
    moves: Vec<Move>,
    findings: Vec<String>,
}

macro_rules! require {
    ($judge:expr, $holds:expr, $($finding:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            $judge.findings.push(format!($($finding)+));
        }
    };
}

impl Judge<'_> {
    /// The least and the most that an item's total can have been at some moment of a period.
    fn total(&self, item: &str, from: Ms, to: Ms) -> (i64, i64) {
        let (mut least, mut most) = (self.history.opening_stock[item], self.history.opening_stock[item]);
        for change in self.moves.iter().filter(|change| change.item == item && change.possible_from <= to) {
            let certain = change.certain_from < from;
            least += if certain { change.delta } else { change.delta.min(0) };
            most += if certain { change.delta } else { change.delta.max(0) };
        }
        (least, most)
    }

    fn counters(&mut self, rows: &Snapshot) {
        for (item, row) in &rows.items {
            let (total, (least, most)) = (row.total, self.total(item, rows.begun, rows.ended));
            require!(self, total <= most, "P1: {item} has a total of {total}; the shop gave at most {most}");
            require!(self, total >= least, "P2: {item} has a total of {total}; the shop gave at least {least}");
            let live = rows.units(item, OrderRow::is_live);
            let paid = rows.units(item, |order| order.status == "paid");
            require!(self, live <= total, "P1: rows hold {live} of the {total} units of {item}");
            require!(
                self,
                (row.ordered, row.paid) == (live, paid),
                "P2: {item} has {row:?}, but rows hold {live} units and have paid for {paid}"
            );
        }
        self.limits(rows.orders.values().filter(|order| order.is_live()).map(|order| &order.purchase));
    }

    fn limits<'a>(&mut self, live: impl Iterator<Item = &'a Purchase>) {
        let mut held = BTreeMap::<&str, BTreeMap<&str, i64>>::new();
        for purchase in live {
            for (item, units) in &purchase.cart {
                *held.entry(&purchase.buyer).or_default().entry(item).or_default() += units;
            }
        }
        let History { limit_per_buyer, item_limits, .. } = self.history;
        for (buyer, units) in held {
            let each = units.iter().all(|(item, units)| item_limits.get(*item).is_none_or(|limit| units <= limit));
            require!(
                self,
                each && units.values().sum::<i64>() <= *limit_per_buyer,
                "P1: {buyer} holds {units:?}, past a limit"
            );
        }
    }

    /// P1 between the snapshots: at each confirmation, the orders that buyers may rely on must fit the stock.
    fn holdings(&mut self, last: &Snapshot) {
        let exchanges = &self.history.exchanges;
        let mut periods = HashMap::<(&str, bool), (Ms, Ms)>::new();
        for exchange in exchanges {
            let Some((id, status @ ("unpaid" | "paid"))) = exchange.confirmed() else { continue };
            let Some(row) = last.orders.get(id) else { continue };
            let paid = status == "paid";
            periods.entry((id, paid)).or_insert_with(|| {
                let releases = exchanges.iter().filter(|other| match &other.ask {
                    Ask::Cancel { order, .. } => !paid && order == id,
                    Ask::Refund { order, .. } => order == id,
                    _ => false,
                });
                let deadline = if paid { Ms::MAX } else { row.expires_at };
                (exchange.ended, releases.map(|release| release.sent).fold(deadline, Ms::min))
            });
        }
        for &(at, _) in periods.values() {
            let holding = periods.iter().filter(|(_, (from, to))| (*from..*to).contains(&at));
            let ids: HashSet<&str> = holding.map(|((id, _), _)| *id).collect();
            let live = || ids.iter().map(|id| &last.orders[*id].purchase);
            for item in self.history.opening_stock.keys() {
                let units: i64 = live().filter_map(|purchase| purchase.cart.get(item)).sum();
                let (_, most) = self.total(item, at, at + 1);
                require!(
                    self,
                    units <= most,
                    "P1: buyers were told that they hold {units} of at most {most} units of {item}"
                );
            }
            self.limits(live());
        }
    }

    fn one_row_for_a_key(&mut self, rows: &Snapshot) {
        let mut keys = HashSet::new();
        for OrderRow { purchase: Purchase { buyer, key, .. }, .. } in rows.orders.values() {
            require!(self, keys.insert((buyer, key)), "P4: the key {key} of {buyer} has two orders");
        }
    }

    fn payments(&mut self, rows: &Snapshot) {
        let mut applied = HashMap::<&str, usize>::new();
        for payment in rows.payments.values().filter(|payment| payment.outcome == "applied") {
            *applied.entry(&payment.order).or_default() += 1;
            let covers_order =
                rows.orders.get(&payment.order).is_none_or(|order| payment.amount >= order.purchase.compute_amount());
            require!(
                self,
                covers_order && payment.currency == CURRENCY,
                "P5: an insufficient payment was applied: {payment:?}"
            );
        }
        for (id, OrderRow { status, .. }) in &rows.orders {
            let count = applied.remove(&**id).unwrap_or(0);
            let due = usize::from(matches!(&**status, "paid" | "refunded"));
            require!(self, count == due, "P5: order {id} is {status} with {count} applied payments");
        }
        require!(self, applied.is_empty(), "P5: payments were applied to orders with no row: {applied:?}");
    }

    /// Whatever an answer confirmed must be in every snapshot that began after it.
    fn is_stored(&mut self, exchange: &Exchange, rows: &Snapshot) {
        if let Some((id, shown)) = exchange.confirmed() {
            let row = rows.orders.get(id);
            let stored = row.map_or("missing", |row| &row.status);
            require!(
                self,
                may_follow(shown, stored),
                "P3: order {id} was shown as {shown}, and then its row is {stored}"
            );
            if let (Ask::Buy(asked), Some(OrderRow { purchase, .. })) = (&exchange.ask, row) {
                require!(self, asked == purchase, "P4: {asked:?} was answered with order {id}, which is {purchase:?}");
            }
        }
        if let (Ask::Pay { order, reference, .. }, true) = (&exchange.ask, exchange.succeeded()) {
            let (row, outcome) = (rows.payments.get(reference), &exchange.body["outcome"]);
            let is_refunded = exchange.shown().is_some_and(|(_, status)| status == "refunded");
            let stands = row.is_some_and(|row| {
                let expected = if is_refunded && row.outcome == "applied" { "refunded" } else { &row.outcome };
                row.order == *order && outcome == expected
            });
            require!(
                self,
                stands,
                "P5: payment {reference} for {order} was answered {outcome}, and its row is {row:?}"
            );
        }
    }

    /// Nothing happens to an order but what somebody asked for, and its expiry.
    fn was_asked_for(&mut self, last: &Snapshot) {
        let asked = |is_it: &dyn Fn(&Ask) -> bool| self.history.exchanges.iter().any(|exchange| is_it(&exchange.ask));
        for (id, row) in &last.orders {
            let bought = asked(&|ask| matches!(ask, Ask::Buy(purchase) if *purchase == row.purchase));
            require!(self, bought, "P4: nobody asked for order {id}: {row:?}");
            let explained = match &*row.status {
                "cancelled" => asked(&|ask| matches!(ask, Ask::Cancel { order, .. } if order == id)),
                "refunded" => asked(&|ask| matches!(ask, Ask::Refund { order, .. } if order == id)),
                "paid" => asked(&|ask| matches!(ask, Ask::Pay { order, .. } if order == id)),
                "expired" => row.expires_at <= last.ended,
                _ => true,
            };
            require!(self, explained, "P3: order {id} is {} for no reason", row.status);
        }
    }

    /// Once an order is confirmed, no later answer may deny it. Exchanges are in the order in which they ended.
    fn answers(&mut self) {
        let mut by_key = HashMap::<(&str, &str), (&str, Ms)>::new();
        let (mut confirmed_at, mut created) = (HashMap::<&str, Ms>::new(), HashSet::new());
        for exchange in &self.history.exchanges {
            let Exchange { ask, status, sent, ended, .. } = exchange;
            let (code, shown) = (exchange.code(), exchange.shown().map(|(id, _)| id));
            let expected = matches!(status, None | Some(200..=202 | 408 | 409 | 429 | 503));
            require!(
                self,
                expected || matches!(code, "order_not_found" | "pass_required"),
                "P7: no client expects {exchange:?}"
            );
            if let Some((id, _)) = exchange.confirmed() {
                confirmed_at.entry(id).or_insert(*ended);
            }
            match ask {
                Ask::Buy(Purchase { buyer, key, .. }) => {
                    require!(
                        self,
                        *status != Some(201) || created.insert((buyer, key)),
                        "P4: the key {key} of {buyer} got 201 twice"
                    );
                    if let Some((id, _)) = exchange.confirmed() {
                        by_key.entry((buyer, key)).or_insert((id, *ended));
                    }
                    let Some(&(first, at)) = by_key.get(&(&**buyer, &**key)) else { continue };
                    let undecided = exchange.is_unknown() || *status == Some(429);
                    let rewound = self.history.rewound.is_some_and(|(from, to)| from <= *ended && *sent <= to);
                    let excused = exchange.confirmed().is_none() && (*sent < at + STALE_MS || rewound);
                    require!(
                        self,
                        shown == Some(first) || undecided || excused,
                        "P4: a retry of order {first} got {exchange:?}"
                    );
                }
                Ask::Read { order, .. }
                | Ask::Cancel { order, .. }
                | Ask::Pay { order, .. }
                | Ask::Refund { order, .. } => {
                    let known = confirmed_at.get(&**order).is_some_and(|at| at < sent);
                    require!(self, !known || *status != Some(404), "P3: a confirmed order was not found: {exchange:?}");
                }
                Ask::Adjust { .. } => {}
            }
        }
    }
}

fn may_follow(shown: &str, stored: &str) -> bool {
    shown == stored
        || match shown {
            "unpaid" => matches!(stored, "paid" | "refunded" | "cancelled" | "expired"),
            "cancelled" | "expired" => matches!(stored, "paid" | "refunded"),
            "paid" => stored == "refunded",
            _ => false,
        }
}
