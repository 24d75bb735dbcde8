//! The event feed. A batch's events are stored as a few rows, each a run of one type, and spelt out when read.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use serde_json::value::{RawValue, to_raw_value};

use super::{
    Lane, Mysql,
    sql::{Fields, Literal, Statements},
};
use crate::model::{Event, EventType, Ledger, Order, OrderId, SaleId, Status, Subject, Timestamp, Unavailable};

/// Keeps a row within its page, and bounds how far a read must look past its last event.
const MAX_RUN: usize = 256;
const SUBJECT_BYTES: usize = 24;

pub(super) fn save(closing: &mut Statements, ledgers: &mut [Ledger]) {
    let mut rows = Vec::new();
    for ledger in ledgers {
        let (head, at) = (&mut ledger.head, ledger.now.ms());
        let runs = ledger.effects.events.chunk_by(|a, b| a.0 == b.0 && a.0.status().is_some());
        for run in runs.flat_map(|run| run.chunks(MAX_RUN)) {
            let mut subjects = Vec::with_capacity(run.len() * SUBJECT_BYTES);
            for (_, subject) in run {
                match subject {
                    Subject::Json(json) => subjects.extend_from_slice(json.as_bytes()),
                    Subject::Order { id, expires_at } => {
                        subjects.extend_from_slice(id.as_bytes());
                        subjects.extend_from_slice(&expires_at.ms().to_be_bytes());
                    }
                }
            }
            head.sequence += run.len() as u64;
            let (sale, kind) = (head.sale.sql(), run[0].0.as_str());
            rows.push(format!("({sale},{},{},'{kind}',{at},{})", head.sequence, run.len(), subjects.sql()));
        }
    }
    closing.add_rows("INSERT INTO events VALUES", rows, "");
}

struct Stored {
    /// Tells this sale from a deleted one of the same name.
    first_epoch: u64,
    sequence: u64,
    kind: EventType,
    at: Timestamp,
    subject: Subject,
}

impl Stored {
    fn order_id(&self) -> Option<OrderId> {
        if let Subject::Order { id, .. } = self.subject { Some(id) } else { None }
    }
}

fn read_run(fields: &mut Fields) -> Option<Vec<Stored>> {
    let (first_epoch, last, size): (u64, u64, u64) = (fields.get()?, fields.get()?, fields.get()?);
    let (kind, at, bytes): (EventType, _, Vec<u8>) = (fields.parse()?, fields.time()?, fields.get()?);
    let subjects = if kind.status().is_some() {
        let order = |bytes: &[u8; SUBJECT_BYTES]| {
            let expires_at = Timestamp::from_ms(i64::from_be_bytes(*bytes.last_chunk()?));
            Some(Subject::Order { id: OrderId::from_bytes(*bytes.first_chunk()?), expires_at })
        };
        bytes.as_chunks().0.iter().map(order).collect::<Option<_>>()?
    } else {
        vec![Subject::Json(String::from_utf8(bytes).ok()?)]
    };
    let stored = |(sequence, subject)| Stored { first_epoch, sequence, kind, at, subject };
    Some((last + 1 - size..).zip(subjects).map(stored).collect())
}

fn following(after: u64, limit: usize) -> RangeInclusive<u64> {
    after.saturating_add(1)..=after.saturating_add(limit as u64)
}

impl Mysql {
    /// Up to `limit` events that follow `after`, without a gap.
    pub async fn events(&self, lane: Lane, sale: &SaleId, after: u64, limit: usize) -> Result<Vec<Event>, Unavailable> {
        self.events_within(lane, sale, &[following(after, limit)]).await
    }

    /// The events whose sequence numbers lie in any of the ranges, in order.
    pub async fn events_within(
        &self,
        lane: Lane,
        sale: &SaleId,
        ranges: &[RangeInclusive<u64>],
    ) -> Result<Vec<Event>, Unavailable> {
        let stored = self.stored_events(lane, sale, ranges).await?;
        let ids: Vec<_> = stored.iter().filter_map(Stored::order_id).collect();
        let orders = self.orders_by_id(lane, sale, &ids).await?.into_iter().map(|order| (order.id, order)).collect();
        stored.into_iter().map(|event| spell(sale, event, &orders).ok_or(Unavailable::Unreadable)).collect()
    }

    /// The passes of the orders created in the `limit` events that follow `after`, and the last sequence looked at.
    pub async fn passes_spent(&self, sale: &SaleId, after: u64, limit: usize) -> Result<(Vec<u64>, u64), Unavailable> {
        let stored = self.stored_events(Lane::Background, sale, &[following(after, limit)]).await?;
        let created = stored.iter().filter(|event| event.kind == EventType::OrderCreated);
        let ids: Vec<_> = created.filter_map(Stored::order_id).collect();
        let orders = self.orders_by_id(Lane::Background, sale, &ids).await?;
        Ok((orders.iter().filter_map(|order| order.pass).collect(), stored.last().map_or(after, |last| last.sequence)))
    }

    async fn stored_events(
        &self,
        lane: Lane,
        sale: &SaleId,
        ranges: &[RangeInclusive<u64>],
    ) -> Result<Vec<Stored>, Unavailable> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let overlaps = |range: &RangeInclusive<u64>| {
            let (first, last, furthest) = (range.start(), range.end(), range.end().saturating_add(MAX_RUN as u64));
            format!("(sequence BETWEEN {first} AND {furthest} AND sequence - size < {last})")
        };
        let sql = format!(
            "SELECT first_epoch, sequence, size, type, at_ms, subjects FROM events JOIN sale_states USING (sale_id) \
             WHERE sale_id = {} AND NOT deleted AND ({}) ORDER BY sequence",
            sale.sql(),
            ranges.iter().map(overlaps).collect::<Vec<_>>().join(" OR "),
        );
        let runs = self.query(lane, sql, read_run).await?;
        let wanted = |event: &Stored| ranges.iter().any(|range| range.contains(&event.sequence));
        Ok(runs.into_iter().flatten().filter(wanted).collect())
    }
}

fn spell(sale: &SaleId, stored: Stored, orders: &HashMap<OrderId, Order>) -> Option<Event> {
    let Stored { first_epoch, sequence, kind, at, subject } = stored;
    let data = match subject {
        Subject::Json(json) => RawValue::from_string(json).ok()?,
        Subject::Order { id, expires_at } => {
            let mut then = Order { status: kind.status()?, expires_at: Some(expires_at), ..orders.get(&id)?.clone() };
            if !matches!(then.status, Status::Paid | Status::Refunded) {
                then.details.paid_address = None;
            }
            to_raw_value(&then).ok()?
        }
    };
    let feed = xxhash_rust::xxh3::xxh3_64_with_seed(sale.as_bytes(), first_epoch);
    Some(Event { id: format!("evt_{feed:016x}_{sequence}"), sale: sale.clone(), sequence, kind, timestamp: at, data })
}
