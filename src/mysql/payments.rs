//! The rows of `payments`: one for each notice that was answered.

use super::{
    Lane, Mysql, Txn,
    sql::{Fields, Literal, MAX_IN_LIST, Statements, list},
};
use crate::model::{Ledger, OrderId, Payment, PaymentOutcome, Reason, Reference, SaleId, Unavailable};

/// The names that `orders` also has are qualified, for joins.
pub(super) const COLUMNS: &str = "payments.sale_id, reference, order_id, payments.amount, payments.currency, \
                                  discount, subtotal, outcome, reason, received_at_ms";

/// The join condition between `payments` and `orders`.
pub(super) const SAME_ORDER: &str = "payments.sale_id = orders.sale_id AND payments.order_id = orders.id";

/// Decodes [`COLUMNS`]. The outcome is the stored one: see [`PaymentOutcome::with_order_status`].
pub(super) fn read(fields: &mut Fields) -> Option<Payment> {
    let (sale, reference, order) = (fields.parse()?, fields.parse()?, fields.order_id()?);
    let (amount, currency, discount, subtotal) = (fields.get()?, fields.parse()?, fields.get()?, fields.get()?);
    let (outcome, reason): (String, Option<String>) = (fields.get()?, fields.get()?);
    let outcome = PaymentOutcome::ALL.into_iter().find(|known| known.as_str() == outcome)?;
    let reason = Reason::ALL.into_iter().find(|known| Some(known.as_str()) == reason.as_deref());
    let received_at = fields.time()?;
    Some(Payment { reference, sale, order, amount, currency, discount, subtotal, outcome, reason, received_at })
}

/// Decodes [`COLUMNS`] followed by the order's status, which is NULL if an external tool has deleted the order.
fn read_with_order_status(fields: &mut Fields) -> Option<Payment> {
    let mut payment = read(fields)?;
    if let Some(order_status) = fields.get::<Option<String>>()? {
        payment.outcome = payment.outcome.with_order_status(order_status.parse().ok()?);
    }
    Some(payment)
}

fn select(sale: &SaleId, index: &str, clause: impl std::fmt::Display) -> String {
    format!("SELECT {COLUMNS} FROM payments FORCE INDEX ({index}) WHERE sale_id = {} {clause}", sale.sql())
}

fn select_with_order_status(sale: &SaleId, index: &str, clause: impl std::fmt::Display) -> String {
    format!(
        "SELECT {COLUMNS}, status FROM payments FORCE INDEX ({index}) \
         LEFT JOIN orders FORCE INDEX (PRIMARY) ON {SAME_ORDER} WHERE payments.sale_id = {} {clause}",
        sale.sql()
    )
}

impl Txn {
    pub async fn load_payments(&mut self, references: &[&Reference]) -> Result<(), Unavailable> {
        for references in references.chunks(MAX_IN_LIST) {
            let sql = select(&self.ledger.locked.sale, "PRIMARY", format!("AND reference IN ({})", list(references)));
            let payments = self.session.query(sql, read).await?;
            self.ledger.payments.extend(payments.into_iter().map(|payment| (payment.reference.clone(), payment)));
        }
        Ok(())
    }

    /// Loads which of the orders `ids` were cancelled with `final` or belong to a blocked buyer. It reads the
    /// `blocklist` table, since a replica's cached copy can be stale.
    pub async fn load_late_payment_denials(&mut self, ids: &[OrderId]) -> Result<(), Unavailable> {
        for ids in ids.chunks(MAX_IN_LIST) {
            let sql = format!(
                "SELECT id FROM orders FORCE INDEX (PRIMARY) \
                 LEFT JOIN blocklist FORCE INDEX (PRIMARY) ON kind = 'buyers' AND value = buyer \
                 WHERE sale_id = {} AND id IN ({}) AND (final_cancellation OR value IS NOT NULL)",
                self.ledger.locked.sale.sql(),
                list(ids)
            );
            self.ledger.late_payment_denials.extend(self.session.query(sql, Fields::order_id).await?);
        }
        Ok(())
    }
}

pub(super) fn save(closing: &mut Statements, ledger: &Ledger) {
    let (payments, effects) = (&ledger.payments, &ledger.effects);
    let row = |reference| {
        let Payment { sale, order, amount, currency, discount, subtotal, outcome, reason, received_at, .. } =
            &payments[reference];
        let reason = reason.map_or("NULL".into(), |reason| format!("'{}'", reason.as_str()));
        format!(
            "({},{},{},{amount},'{currency}',{},{},'{}',{reason},{})",
            sale.sql(),
            Literal::sql(reference),
            order.sql(),
            discount.sql(),
            subtotal.sql(),
            outcome.as_str(),
            received_at.ms()
        )
    };
    closing.add_rows(&format!("INSERT INTO payments ({COLUMNS}) VALUES"), effects.new_payments.iter().map(row), "");
    for reference in &effects.changed_payments {
        closing.add(format_args!(
            "UPDATE payments SET outcome = '{}' WHERE sale_id = {} AND reference = {}",
            payments[reference].outcome.as_str(),
            ledger.locked.sale.sql(),
            reference.sql()
        ));
    }
    for ids in effects.final_cancellations.chunks(MAX_IN_LIST) {
        closing.add(format_args!(
            "UPDATE orders FORCE INDEX (PRIMARY) SET final_cancellation = TRUE WHERE sale_id = {} AND id IN ({})",
            ledger.locked.sale.sql(),
            list(ids)
        ));
    }
}

impl Mysql {
    /// In the order of their references.
    pub async fn payments(
        &self,
        sale: &SaleId,
        outcome: Option<PaymentOutcome>,
        after: Option<&Reference>,
        limit: usize,
    ) -> Result<Vec<Payment>, Unavailable> {
        let after = after.map_or(String::new(), |after| format!("AND reference > {}", after.sql()));
        let order_and_limit = format!("ORDER BY reference LIMIT {limit}");
        let select_page =
            |index, filter| select_with_order_status(sale, index, format!("{filter} {after} {order_and_limit}"));
        let sql = match outcome {
            None => select_page("PRIMARY", ""),
            Some(PaymentOutcome::Applied) => {
                select_page("by_outcome", "AND outcome = 'applied' AND NOT (status <=> 'refunded')")
            }
            Some(PaymentOutcome::RefundDue) => select_page("by_outcome", "AND outcome = 'refund_due'"),
            // The second query starts from the refunded orders, so that it does not scan every applied payment.
            Some(PaymentOutcome::Refunded) => format!(
                "({}) UNION ALL (SELECT {COLUMNS}, status FROM orders FORCE INDEX (by_status) \
                 STRAIGHT_JOIN payments FORCE INDEX (by_order) ON {SAME_ORDER} WHERE orders.sale_id = {} \
                 AND status = 'refunded' AND outcome = 'applied' {after} {order_and_limit}) {order_and_limit}",
                select_page("by_outcome", "AND outcome = 'refunded'"),
                sale.sql()
            ),
        };
        self.query(Lane::Admin, sql, read_with_order_status).await
    }

    pub(super) async fn payments_of(&self, sale: &SaleId, order: OrderId) -> Result<Vec<Payment>, Unavailable> {
        let clause = format!("AND order_id = {} ORDER BY received_at_ms, reference LIMIT 1000", order.sql());
        self.query(Lane::Admin, select_with_order_status(sale, "by_order", clause), read_with_order_status).await
    }
}
