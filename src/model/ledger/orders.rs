//! The rules for an order's life: stored, paid, cancelled, expired, extended, refunded. Each can be repeated.

use super::Ledger;
use crate::model::{
    BuyerId, Code, Counts, EventType, Fate, Notice, Order, OrderChange, OrderId, Payment, PaymentOutcome, Problem,
    Reason, Receipt, Reference, Shelf, Status, Subject, Timestamp, admit,
};

/// Something that the shop or a buyer asks of one stored order.
#[derive(Clone, Debug)]
pub enum Command {
    Pay(Notice),
    /// A buyer may cancel only their own order.
    Cancel {
        by: Option<BuyerId>,
        /// No late payment is applied afterwards.
        is_final: bool,
    },
    Extend(Timestamp),
    Refund {
        restock: bool,
    },
}

#[derive(Clone, Debug, serde::Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Order(Order),
    Receipt(Receipt),
}

impl Outcome {
    pub fn into_order(self) -> Order {
        match self {
            Self::Order(order) | Self::Receipt(Receipt { order, .. }) => order,
        }
    }
}

impl Ledger {
    /// Stores an order from the queue, behind the guards. It needs the buyer's orders and the basket's items loaded.
    ///
    /// Returns its status, or `None` if its key already has an order, which may be this very one.
    pub fn place(&mut self, mut order: Order) -> Option<Status> {
        let first = self.orders_of(&order.buyer).find(|earlier| earlier.key == order.key).map(|first| first.id);
        if let Some(first) = first {
            if first != order.id {
                self.undo_reservation(&order, Fate::Dropped);
            }
            return None;
        }
        let pass_spent = order.pass.is_some() && self.orders_of(&order.buyer).any(|earlier| earlier.pass == order.pass);
        let admitted = !pass_spent && self.admits(&order);
        let (kind, expires_at) = if admitted {
            order.status = Status::Unpaid;
            for line in order.basket.lines() {
                self.shift_in_mysql(&line.item, Counts { ordered: line.quantity.into(), ..Counts::default() });
            }
            (EventType::OrderCreated, self.now + self.head.payment_window)
        } else {
            order.status = Status::Failed;
            self.undo_reservation(&order, Fate::Dead);
            (EventType::OrderFailed, self.now)
        };
        order.expires_at = Some(expires_at);
        self.effects.events.push((kind, Subject::Order { id: order.id, expires_at }));
        let index = self.keep(order);
        self.effects.new_orders.push(index);
        self.head.orders += 1;
        kind.status()
    }

    fn admits(&self, order: &Order) -> bool {
        let held = self.orders_of(&order.buyer).filter(|held| held.status.is_live()).map(|held| &*held.basket);
        let shelf = |item: &_| {
            let row = self.items.get(item).copied().unwrap_or_default();
            Shelf { counts: row.counts, limit_per_buyer: row.limit_per_buyer }
        };
        admit(&order.basket, held, self.head.limit_per_buyer, shelf).is_ok()
    }

    fn undo_reservation(&mut self, order: &Order, fate: Fate) {
        for line in order.basket.lines() {
            self.shift_in_redis(&line.item, Counts { ordered: -i64::from(line.quantity), ..Counts::default() });
        }
        self.effects.change.orders.push(OrderChange(order.buyer.clone(), order.id, fate));
    }

    /// It needs the order and its items loaded; a payment also its reference and, if it is late, the buyer's orders
    /// and [`Ledger::late_payment_denials`].
    pub fn run(&mut self, id: OrderId, command: Command) -> Result<Outcome, Problem> {
        let index = *self.by_id.get(&id).ok_or_else(Problem::order_not_found)?;
        let order = &self.orders[index];
        match (command, order.status) {
            (Command::Pay(notice), _) => return self.pay(index, notice).map(Outcome::Receipt),
            (Command::Cancel { by: Some(buyer), .. }, _) if buyer != order.buyer => {
                return Err(Problem::order_not_found());
            }
            (Command::Cancel { is_final, .. }, Status::Unpaid | Status::Cancelled | Status::Expired) => {
                self.cancel_order(index, is_final);
            }
            (Command::Cancel { .. }, Status::Failed) => {}
            (Command::Cancel { .. }, status) => {
                return Err(wrong_status(status, "only an unpaid one can be cancelled"));
            }
            (Command::Extend(to), Status::Unpaid) => self.extend(id, to),
            (Command::Extend(_), status) => return Err(wrong_status(status, "only an unpaid one can be extended")),
            (Command::Refund { restock }, Status::Paid) => self.refund(index, restock),
            (Command::Refund { .. }, Status::Refunded) => {}
            (Command::Refund { .. }, status) => return Err(wrong_status(status, "only a paid one can be refunded")),
        }
        Ok(Outcome::Order(self.orders[index].clone()))
    }

    fn cancel_order(&mut self, index: usize, is_final: bool) {
        if self.orders[index].status == Status::Unpaid {
            self.advance(index, EventType::OrderCancelled);
        }
        if is_final {
            let id = self.orders[index].id;
            self.late_payment_denials.insert(id);
            self.effects.final_cancellations.push(id);
        }
    }

    /// Why a notification with a new reference cannot pay `order`, or `None` if it can.
    fn find_refund_reason(&self, order: &Order, notice: &Notice) -> Option<Reason> {
        let is_payable = match order.status {
            Status::Paid | Status::Refunded => return Some(Reason::AlreadyPaid),
            Status::Unpaid => true,
            Status::Cancelled | Status::Expired => !self.late_payment_denials.contains(&order.id) && self.admits(order),
            Status::Failed | Status::Queued => false,
        };
        notice.find_mismatch(order).or((!is_payable).then_some(Reason::Late))
    }

    fn pay(&mut self, index: usize, mut notice: Notice) -> Result<Receipt, Problem> {
        if !self.payments.contains_key(&notice.reference) {
            let order = &self.orders[index];
            let reason = self.find_refund_reason(order, &notice);
            let payment = Payment {
                reference: notice.reference.clone(),
                sale: order.sale.clone(),
                order: order.id,
                amount: notice.amount,
                currency: notice.currency,
                discount: notice.discount,
                subtotal: notice.subtotal,
                outcome: if reason.is_some() { PaymentOutcome::RefundDue } else { PaymentOutcome::Applied },
                reason,
                received_at: self.now,
            };
            if reason.is_some() {
                self.record(EventType::RefundDue, &payment);
            } else {
                self.orders[index].details.paid_address = notice.address.take();
                self.advance(index, EventType::OrderPaid);
            }
            self.effects.new_payments.push(payment.reference.clone());
            self.payments.insert(payment.reference.clone(), payment);
        }
        let payment = &self.payments[&notice.reference];
        let order = &self.orders[index];
        if payment.order != order.id {
            let detail = format!("reference: already recorded for order {}", payment.order);
            return Err(Problem::new(Code::ReferenceReused, detail));
        }
        let outcome = payment.outcome.with_order_status(order.status);
        Ok(Receipt { outcome, reason: payment.reason, order: order.clone() })
    }

    /// Records that the shop has returned a payment that was owed. It needs the payment loaded.
    pub fn mark_refunded(&mut self, reference: &Reference) -> Result<Payment, Problem> {
        let unknown = || Problem::new(Code::PaymentNotFound, "this sale has no payment with that reference");
        let payment = self.payments.get_mut(reference).ok_or_else(unknown)?;
        if payment.outcome == PaymentOutcome::Applied {
            return Err(Problem::new(Code::WrongStatus, "this payment paid its order; refund the order instead"));
        }
        payment.outcome = PaymentOutcome::Refunded;
        self.effects.changed_payments.push(reference.clone());
        Ok(payment.clone())
    }

    /// A deadline only ever moves later.
    pub fn extend(&mut self, id: OrderId, to: Timestamp) {
        if let Some(index) = self.unpaid(id).filter(|index| self.orders[*index].expires_at < Some(to)) {
            self.orders[index].expires_at = Some(to);
            self.advance(index, EventType::OrderExtended);
        }
    }

    pub fn expire(&mut self, id: OrderId) {
        if let Some(index) = self.unpaid(id).filter(|index| self.orders[*index].expires_at <= Some(self.now)) {
            self.advance(index, EventType::OrderExpired);
        }
    }

    fn unpaid(&self, id: OrderId) -> Option<usize> {
        self.by_id.get(&id).copied().filter(|index| self.orders[*index].status == Status::Unpaid)
    }

    fn refund(&mut self, index: usize, restock: bool) {
        self.advance(index, EventType::OrderRefunded);
        if !restock {
            let (id, basket) = (self.orders[index].id, self.orders[index].basket.clone());
            for line in basket.lines() {
                self.move_total(&line.item, -i64::from(line.quantity), format!("order {id} refunded without restock"));
            }
        }
    }

    /// Gives a stored order the status that `kind` leads to. The counters follow from the two statuses.
    fn advance(&mut self, index: usize, kind: EventType) {
        let order = &mut self.orders[index];
        let before = order.status;
        order.status = kind.status().unwrap_or(before);
        let ordered = i64::from(order.status.is_live()) - i64::from(before.is_live());
        let paid = i64::from(order.status == Status::Paid) - i64::from(before == Status::Paid);
        if ordered != 0 {
            let fate = if ordered > 0 { Fate::Live } else { Fate::Dead };
            self.effects.change.orders.push(OrderChange(order.buyer.clone(), order.id, fate));
        }
        let subject = Subject::Order { id: order.id, expires_at: order.expires_at.unwrap_or(self.now) };
        self.effects.events.push((kind, subject));
        self.effects.changed_orders.entry(index).or_default().push(kind);
        if (ordered, paid) != (0, 0) {
            for line in order.basket.clone().lines() {
                let units = i64::from(line.quantity);
                self.shift(&line.item, Counts { total: 0, ordered: ordered * units, paid: paid * units });
            }
        }
    }
}

fn wrong_status(status: Status, rule: &str) -> Problem {
    Problem::new(Code::WrongStatus, format!("the order is {}; {rule}", status.as_str()))
}
