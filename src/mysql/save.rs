//! Turns ledgers' effects into statements. All but a large batch of new orders travel with the commit, in one round trip.
//!
//! What every batch of orders writes is one statement for all the sales.

use super::{
    changes, events, items, orders, payments,
    pool::Session,
    sql::{Literal, Statements},
};
use crate::model::{Cursor, Head, Ledger, LoggedChange, Unavailable};

const HEADS: &str = "INSERT INTO sale_states (sale_id, version, limit_per_buyer, payment_window_s, ends_at_ms, \
    first_epoch, epoch, cursor_number, cursor_hash, cursor_units, last_sequence, last_change, order_count, settled, \
    deleted) VALUES";
/// `highest_limit` comes first, since MySQL lets an assignment see those to its left.
const OVER_THE_OLD: &str = "ON DUPLICATE KEY UPDATE \
    highest_limit = GREATEST(IF(deleted, 0, highest_limit), VALUES(limit_per_buyer)), version = VALUES(version), \
    limit_per_buyer = VALUES(limit_per_buyer), payment_window_s = VALUES(payment_window_s), \
    ends_at_ms = VALUES(ends_at_ms), first_epoch = VALUES(first_epoch), epoch = VALUES(epoch), \
    cursor_number = VALUES(cursor_number), cursor_hash = VALUES(cursor_hash), cursor_units = VALUES(cursor_units), \
    last_sequence = VALUES(last_sequence), last_change = VALUES(last_change), order_count = VALUES(order_count), \
    settled = VALUES(settled), deleted = VALUES(deleted)";

/// Returns for each ledger the change that Redis is owed.
pub(super) async fn save(
    session: &mut Session,
    ledgers: &mut [Ledger],
    closing: &mut Statements,
) -> Result<Vec<Option<LoggedChange>>, Unavailable> {
    orders::insert(session, closing, ledgers).await?;
    let mut changes = Vec::new();
    for ledger in &mut *ledgers {
        orders::save_changed(closing, ledger);
        payments::save(closing, ledger);
        changes.push(changes::save(closing, ledger));
    }
    items::save(closing, ledgers);
    events::save(closing, ledgers);
    save_heads(closing, ledgers);
    Ok(changes)
}

fn save_heads(closing: &mut Statements, ledgers: &[Ledger]) {
    let row = |Ledger { head, .. }: &Ledger| {
        let Head { version, limit_per_buyer, first_epoch, sequence, change, orders, settled, deleted, .. } = head;
        let Cursor { epoch, number, hash, units } = head.cursor;
        let (sale, window, ends_at) = (head.sale.sql(), head.payment_window.as_secs(), head.ends_at.ms());
        format!(
            "({sale},{version},{limit_per_buyer},{window},{ends_at},{first_epoch},{epoch},{number},{hash},{units},\
             {sequence},{change},{orders},{settled},{deleted})"
        )
    };
    closing.add_rows(HEADS, ledgers.iter().filter(|ledger| ledger.head != ledger.locked).map(row), OVER_THE_OLD);
    let listing = |head: &Head| (head.version, head.settled, head.deleted);
    if ledgers.iter().any(|ledger| listing(&ledger.head) != listing(&ledger.locked)) {
        closing.add("UPDATE catalog SET revision = revision + 1");
    }
}
