//! Each receiver's place in each sale's feed. Nothing here locks or writes a row that a sale's transactions use.

use std::time::Duration;

use super::{
    Lane, Mysql,
    sql::{Fields, Literal, NOW_MS, Statements, list},
};
use crate::model::{Retry, SaleId, Timestamp, Unavailable, WebhookBacklog};

/// The right to send one sale's events to one receiver. It only saves duplicates: a holder that has lost it may go
/// on sending, but cannot move the cursor.
pub struct Lease {
    pub sale: SaleId,
    pub position: u64,
    pub down_rounds: u32,
    /// The events that are due for another attempt, longest overdue first.
    pub retries: Vec<Retry>,
    /// MySQL's time when the lease was taken.
    pub taken_at: Timestamp,
    receiver: String,
    token: u64,
}

impl Lease {
    pub const LENGTH: Duration = Duration::from_secs(6);

    fn rows(&self) -> String {
        rows_of(&self.sale, &self.receiver)
    }
}

/// The condition for one receiver's cursor, or its retries, in one sale.
fn rows_of(sale: &SaleId, receiver: &str) -> String {
    format!("sale_id = {} AND receiver = {}", sale.sql(), receiver.sql())
}

/// A receiver's request to stop all deliveries to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspension {
    /// 410 Gone: until a replay.
    Disabled,
    RetryAfter(Duration),
}

/// What came of a lease.
#[derive(Debug, Default)]
pub struct Round {
    pub position: u64,
    pub delivered: usize,
    /// Earlier retries that need no other.
    pub done: Vec<u64>,
    pub failed: Vec<Retry>,
    pub last_error: Option<String>,
    pub down_rounds: u32,
    /// How long no replica should take the lease.
    pub rest: Duration,
    /// Whether a response suspended the receiver.
    pub is_suspended: bool,
}

/// The sales that send webhooks, each with the receiver's cursor `c` if it has one.
fn sales_with_cursors(receiver: &str) -> String {
    format!(
        "sales s JOIN sale_states ON sale_states.sale_id = s.id AND NOT s.rehearsal \
         LEFT JOIN webhook_cursors c ON c.sale_id = s.id AND c.receiver = {}",
        receiver.sql()
    )
}

/// The table and condition that select a row only while `receiver` is suspended.
fn format_active_suspension(receiver: &str) -> String {
    format!("webhook_status w WHERE w.receiver = {} AND (w.disabled OR w.retry_at_ms > {NOW_MS})", receiver.sql())
}

const RETRIES_OF_CURSOR: &str =
    "webhook_retries r WHERE r.sale_id = c.sale_id AND r.receiver = c.receiver AND r.sequence <= c.position";

impl Mysql {
    /// A new receiver is spared the past of sales that are settled. It gets every other sale from its first event.
    pub async fn register_receiver(&self, receiver: &str) -> Result<(), Unavailable> {
        let name = receiver.sql();
        let mut session = self.session(Lane::Webhooks).await?;
        let known = format!("SELECT 1 FROM webhook_receivers WHERE name = {name}");
        if !session.query(known, |_| Some(())).await?.is_empty() {
            return Ok(());
        }
        let past = "SELECT sale_id, last_sequence FROM sale_states WHERE settled AND NOT deleted";
        let row = |fields: &mut Fields| {
            Some(format!("({}, {name}, {})", fields.parse::<SaleId>()?.sql(), fields.get::<u64>()?))
        };
        for rows in session.query(past.into(), row).await?.chunks(1000) {
            let rows = rows.join(",");
            session
                .execute(format!("INSERT IGNORE INTO webhook_cursors (sale_id, receiver, position) VALUES {rows}"))
                .await?;
        }
        session.execute(format!("INSERT IGNORE INTO webhook_receivers VALUES ({name})")).await.map(drop)
    }

    /// Leases the sale that has waited longest with something to send, if there is one.
    pub async fn lease_webhooks(&self, receiver: &str, most_retries: usize) -> Result<Option<Lease>, Unavailable> {
        let mut session = self.session(Lane::Webhooks).await?;
        let waiting = format!(
            "SELECT s.id FROM {} WHERE NOT EXISTS (SELECT 1 FROM {}) \
             AND (c.position IS NULL OR (free_at_ms <= {NOW_MS} AND (position < last_sequence \
             OR EXISTS (SELECT 1 FROM {RETRIES_OF_CURSOR} AND due_at_ms <= {NOW_MS})))) ORDER BY free_at_ms LIMIT 1",
            sales_with_cursors(receiver),
            format_active_suspension(receiver)
        );
        let Some(sale) = session.query(waiting, Fields::parse::<SaleId>).await?.pop() else { return Ok(None) };
        let (token, until) = (rand::random::<u64>() | 1, format!("{NOW_MS} + {}", Lease::LENGTH.as_millis()));
        let take = format!(
            "INSERT INTO webhook_cursors (sale_id, receiver, holder, free_at_ms) VALUES ({}, {}, {token}, {until}) \
             ON DUPLICATE KEY UPDATE holder = IF(free_at_ms <= {NOW_MS}, {token}, holder), \
             free_at_ms = IF(holder = {token}, {until}, free_at_ms)",
            sale.sql(),
            receiver.sql()
        );
        session.execute(take).await?;

        let rows = rows_of(&sale, receiver);
        let ours =
            format!("SELECT position, down_rounds, {NOW_MS} FROM webhook_cursors WHERE {rows} AND holder = {token}");
        let cursor = session.query(ours, |fields| Some((fields.get()?, fields.get()?, fields.time()?))).await?.pop();
        let Some((position, down_rounds, taken_at)) = cursor else { return Ok(None) };
        let due = format!(
            "SELECT sequence, event_at_ms, attempts, first_failed_at_ms, due_at_ms FROM webhook_retries FORCE INDEX (by_due) \
             WHERE {rows} AND due_at_ms <= {NOW_MS} AND sequence <= {position} ORDER BY due_at_ms LIMIT {most_retries}"
        );
        let retries = session.query(due, read_retry).await?;
        Ok(Some(Lease { sale, position, down_rounds, retries, taken_at, receiver: receiver.into(), token }))
    }

    /// Whether the lease is still ours.
    pub async fn renew_lease(&self, lease: &Lease) -> Result<bool, Unavailable> {
        let (rows, token, length) = (lease.rows(), lease.token, Lease::LENGTH.as_millis());
        let sql =
            format!("UPDATE webhook_cursors SET free_at_ms = {NOW_MS} + {length} WHERE {rows} AND holder = {token}");
        Ok(self.session(Lane::Webhooks).await?.execute(sql).await? == 1)
    }

    /// Moves the cursor and sets the failures aside in one transaction, unless the lease has been lost.
    pub async fn finish_round(&self, lease: &Lease, round: &Round) -> Result<(), Unavailable> {
        let (rows, mut session) = (lease.rows(), self.session(Lane::Webhooks).await?);
        let (mut opening, mut closing, mut ours) = (session.begin(), Statements::default(), false);
        let lock = format!("SELECT 1 FROM webhook_cursors WHERE {rows} AND holder = {} FOR UPDATE", lease.token);
        let found = |_, _: &mut Fields| {
            ours = true;
            Some(())
        };
        session.stream(opening.add(lock), found).await?;
        if ours {
            record(&mut closing, lease, round);
        }
        session.commit(closing).await
    }

    /// Stops deliveries to the lease's receiver in every sale. It never shortens a suspension.
    pub async fn suspend_receiver(&self, lease: &Lease, suspension: Suspension) -> Result<(), Unavailable> {
        let (disabled, retry_at) = match suspension {
            Suspension::Disabled => (true, "0".into()),
            Suspension::RetryAfter(delay) => (false, format!("{NOW_MS} + {}", delay.as_millis())),
        };
        let sql = format!(
            "INSERT INTO webhook_status (receiver, disabled, retry_at_ms) VALUES ({}, {disabled}, {retry_at}) \
             ON DUPLICATE KEY UPDATE disabled = disabled OR {disabled}, retry_at_ms = GREATEST(retry_at_ms, {retry_at})",
            lease.receiver.as_str().sql()
        );
        self.session(Lane::Webhooks).await?.execute(sql).await.map(drop)
    }

    /// Ends a suspension. Its retries are due at once and get a new retry period, so that none is abandoned for the
    /// time during which it could not be sent.
    pub async fn resume_receiver(&self, receiver: &str) -> Result<(), Unavailable> {
        let mut session = self.session(Lane::Admin).await?;
        let suspended = format!("SELECT 1 FROM {}", format_active_suspension(receiver));
        if session.query(suspended, |_| Some(())).await?.is_empty() {
            return Ok(());
        }
        let name = receiver.sql();
        let reschedule = format!(
            "UPDATE webhook_retries SET first_failed_at_ms = {NOW_MS}, due_at_ms = {NOW_MS} \
             WHERE receiver = {name} AND due_at_ms IS NOT NULL"
        );
        session.execute(reschedule).await?;
        session.execute(format!("DELETE FROM webhook_status WHERE receiver = {name}")).await.map(drop)
    }

    /// Moves the cursor back, never forward, and ends any lease or rest on it.
    pub async fn replay_webhooks(&self, sale: &SaleId, receiver: &str, after: u64) -> Result<(), Unavailable> {
        let sql = format!(
            "UPDATE webhook_cursors SET position = LEAST(position, {after}), holder = 0, free_at_ms = 0, down_rounds = 0 \
             WHERE {}",
            rows_of(sale, receiver)
        );
        self.session(Lane::Admin).await?.execute(sql).await.map(drop)
    }

    /// Of one sale, or summed over all.
    pub async fn webhook_backlog(
        &self,
        lane: Lane,
        receiver: &str,
        sale: Option<&SaleId>,
    ) -> Result<WebhookBacklog, Unavailable> {
        let mut session = self.session(lane).await?;
        let sql = format!(
            "SELECT s.id, COALESCE(position, 0), last_sequence, {NOW_MS}, last_error, \
             (SELECT COUNT(*) FROM {RETRIES_OF_CURSOR} AND due_at_ms IS NOT NULL), \
             (SELECT COUNT(*) FROM {RETRIES_OF_CURSOR} AND due_at_ms IS NULL), \
             (SELECT MIN(event_at_ms) FROM {RETRIES_OF_CURSOR} AND due_at_ms IS NOT NULL) \
             FROM {} WHERE {} ORDER BY free_at_ms",
            sales_with_cursors(receiver),
            sale.map_or("TRUE".into(), |sale| format!("s.id = {}", sale.sql())),
        );
        let mut backlog = WebhookBacklog { receiver: receiver.into(), ..WebhookBacklog::default() };
        let status =
            format!("SELECT disabled, IF(disabled, NULL, retry_at_ms) FROM {}", format_active_suspension(receiver));
        let read_status = |fields: &mut Fields| Some((fields.get::<bool>()?, fields.get::<Option<i64>>()?));
        if let Some((disabled, retry_at_ms)) = session.query(status, read_status).await?.pop() {
            backlog.disabled = disabled;
            backlog.retry_at = retry_at_ms.map(Timestamp::from_ms);
        }
        for owed in session.query(sql, read_owed).await? {
            let mut oldest = owed.oldest_retry;
            if oldest.is_none() && owed.position < owed.last {
                let next = format!("sale_id = {} AND sequence > {}", owed.sale.sql(), owed.position);
                let sql = format!("SELECT at_ms FROM events WHERE {next} ORDER BY sequence LIMIT 1");
                oldest = session.query(sql, Fields::time).await?.pop();
            }
            backlog.pending += owed.last.saturating_sub(owed.position);
            backlog.retrying += owed.retrying;
            backlog.abandoned += owed.abandoned;
            backlog.lag_ms = backlog.lag_ms.max(oldest.map_or(0, |at| owed.now.since(at).as_millis() as u64));
            if owed.retrying + owed.abandoned > 0 {
                backlog.last_error = owed.last_error;
            }
        }
        Ok(backlog)
    }
}

fn record(statements: &mut Statements, lease: &Lease, round: &Round) {
    let (rows, Round { position, down_rounds, .. }) = (lease.rows(), round);
    statements.add(format_args!(
        "UPDATE webhook_cursors SET position = {position}, holder = 0, free_at_ms = {NOW_MS} + {}, \
         down_rounds = {down_rounds}, last_error = COALESCE({}, last_error) WHERE {rows}",
        round.rest.as_millis(),
        round.last_error.as_deref().sql(),
    ));
    let passed = format!("sequence > {} AND sequence <= {position}", lease.position);
    statements.add(format_args!("DELETE FROM webhook_retries WHERE {rows} AND {passed}"));
    if !round.done.is_empty() {
        statements
            .add(format_args!("DELETE FROM webhook_retries WHERE {rows} AND sequence IN ({})", list(&round.done)));
    }
    let (sale, receiver) = (lease.sale.sql(), lease.receiver.as_str());
    let row = |Retry { sequence, event_at, attempts, first_failed_at, due_at }: &Retry| {
        let (event_at, first, due) = (event_at.ms(), first_failed_at.ms(), due_at.map(|at| at.ms() as u64));
        format!("({sale}, {}, {sequence}, {event_at}, {attempts}, {first}, {})", receiver.sql(), due.sql())
    };
    statements.add_rows("REPLACE INTO webhook_retries VALUES", round.failed.iter().map(row), "");
}

fn read_retry(fields: &mut Fields) -> Option<Retry> {
    Some(Retry {
        sequence: fields.get()?,
        event_at: fields.time()?,
        attempts: fields.get()?,
        first_failed_at: fields.time()?,
        due_at: Some(fields.time()?),
    })
}

/// One sale's share of a backlog.
struct Owed {
    sale: SaleId,
    position: u64,
    last: u64,
    now: Timestamp,
    last_error: Option<String>,
    retrying: u64,
    abandoned: u64,
    oldest_retry: Option<Timestamp>,
}

fn read_owed(fields: &mut Fields) -> Option<Owed> {
    Some(Owed {
        sale: fields.parse()?,
        position: fields.get()?,
        last: fields.get()?,
        now: fields.time()?,
        last_error: fields.get()?,
        retrying: fields.get()?,
        abandoned: fields.get()?,
        oldest_retry: fields.get::<Option<i64>>()?.map(Timestamp::from_ms),
    })
}
