//! The fleet's heartbeat, and the grace period for which expiry is suspended after an outage.
//!
//! An order expires only if a heartbeat has committed since its deadline. The statement that ends a gap in the
//! heartbeat also starts the grace period, so no expiry can commit between the two.

use std::time::Duration;

use super::{
    Lane, Mysql, Txn,
    sql::{Fields, NOW_MS},
};
use crate::model::{Timestamp, Unavailable};

pub struct ExpiryGrace {
    pub heartbeat_at: Timestamp,
    pub ends_at: Timestamp,
}

impl ExpiryGrace {
    pub const MAX_DURATION: Duration = Duration::from_secs(300);
    /// A longer time between two heartbeats is an outage.
    pub const MAX_HEARTBEAT_GAP: Duration = Duration::from_secs(2);
}

impl Mysql {
    /// Advances the heartbeat, and extends the grace period to cover both the heartbeat's gap and `min_grace` from now.
    ///
    /// Without `min_grace`, a heartbeat younger than `min_age` is left unchanged, so that the rate of commits does not
    /// grow with the fleet.
    pub async fn record_heartbeat(&self, min_age: Duration, min_grace: Duration) -> Result<(), Unavailable> {
        let min_age_ms = if min_grace.is_zero() { min_age.as_millis() } else { 0 };
        let min_grace_ms = min_grace.as_millis();
        let max_gap_ms = ExpiryGrace::MAX_HEARTBEAT_GAP.as_millis();
        let max_grace_ms = ExpiryGrace::MAX_DURATION.as_millis();
        // `NOW` is the statement's start, so the time for which it is blocked counts towards the next gap.
        let gap = format!("({NOW_MS} - heartbeat_at_ms)");
        let outage = format!("GREATEST({min_grace_ms}, IF(heartbeat_at_ms > 0 AND {gap} > {max_gap_ms}, {gap}, 0))");
        // With no unpaid order, a grace period would only delay the expiry of orders placed after the outage.
        let has_unpaid_orders = "EXISTS (SELECT 1 FROM sale_states JOIN sale_items USING (sale_id) \
                                 WHERE NOT settled AND ordered > paid)";
        // `ends_at_ms` comes first, since an assignment sees the new values of those to its left.
        let sql = format!(
            "UPDATE expiry_grace SET ends_at_ms = IF({outage} > 0 AND {has_unpaid_orders}, \
             GREATEST(ends_at_ms, {NOW_MS} + LEAST({outage}, {max_grace_ms})), ends_at_ms), \
             heartbeat_at_ms = GREATEST(heartbeat_at_ms, {NOW_MS}) WHERE id = 1 AND {gap} >= {min_age_ms}"
        );
        self.session(Lane::Writes).await?.execute(sql).await.map(drop)
    }
}

impl Txn {
    /// Takes no lock on the row, so that a heartbeat never waits for a sale's transaction.
    pub async fn get_expiry_grace(&mut self) -> Result<ExpiryGrace, Unavailable> {
        let sql = "SELECT heartbeat_at_ms, ends_at_ms FROM expiry_grace WHERE id = 1";
        let read = |fields: &mut Fields| Some(ExpiryGrace { heartbeat_at: fields.time()?, ends_at: fields.time()? });
        self.session.query(sql.into(), read).await?.pop().ok_or(Unavailable::Unreadable)
    }
}
