//! Payment notices from the shop, and what became of each.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Currency, MAX_AMOUNT, Object, Order, OrderDocument, OrderId, Problem, Reference, SaleId, Status, Timestamp,
    parse_json, schema::Amount,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"reference": "pi_3Nq", "amount": 13400, "currency": "EUR", "subtotal": 12900}))]
pub struct Notice {
    /// The payment provider's id for this payment.
    pub reference: Reference,
    /// What was charged, with shipping and tax. Together with `discount`, it must be at least the order's amount.
    #[schema(value_type = Amount)]
    pub amount: u64,
    /// It must be the order's currency, in any letter case.
    pub currency: Currency,
    /// The part of the order's amount that was not charged: coupons, gift cards, store credit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Amount>)]
    pub discount: Option<u64>,
    /// If given, it must equal the order's amount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Amount>)]
    pub subtotal: Option<u64>,
    /// Replaces the order's address.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "Object::unless_empty")]
    pub address: Option<Object>,
}

impl Notice {
    pub fn from_json(body: &[u8]) -> Result<Self, Problem> {
        let notice: Self = parse_json(body)?;
        let amounts = [("amount", Some(notice.amount)), ("discount", notice.discount), ("subtotal", notice.subtotal)];
        for (field, amount) in amounts {
            if amount > Some(MAX_AMOUNT) {
                return Err(Problem::invalid(field, format_args!("must be at most {MAX_AMOUNT}")));
            }
        }
        Ok(notice)
    }

    /// Compares the currency and the amounts with those of `order`.
    pub fn find_mismatch(&self, order: &Order) -> Option<Reason> {
        if !self.currency.eq_ignore_ascii_case(&order.currency) {
            return Some(Reason::WrongCurrency);
        }
        let order_amount = order.basket.amount();
        let is_underpaid = self.amount.saturating_add(self.discount.unwrap_or(0)) < order_amount;
        let subtotal_differs = self.subtotal.is_some_and(|subtotal| subtotal != order_amount);
        (is_underpaid || subtotal_differs).then_some(Reason::WrongAmount)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PaymentOutcome {
    Applied,
    RefundDue,
    Refunded,
}

impl PaymentOutcome {
    pub const ALL: [Self; 3] = [Self::Applied, Self::RefundDue, Self::Refunded];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::RefundDue => "refund_due",
            Self::Refunded => "refunded",
        }
    }

    /// Converts a stored outcome to the one that the API reports. An order's refund is stored only in the order's
    /// row, and the payment's row stays `applied`, so the two cannot disagree.
    pub fn with_order_status(self, order_status: Status) -> Self {
        if self == Self::Applied && order_status == Status::Refunded { Self::Refunded } else { self }
    }
}

/// Why a payment did not pay its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Late,
    AlreadyPaid,
    WrongAmount,
    WrongCurrency,
}

impl Reason {
    pub const ALL: [Self; 4] = [Self::Late, Self::AlreadyPaid, Self::WrongAmount, Self::WrongCurrency];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Late => "late",
            Self::AlreadyPaid => "already_paid",
            Self::WrongAmount => "wrong_amount",
            Self::WrongCurrency => "wrong_currency",
        }
    }
}

/// A notice as it is stored. It holds no personal data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Payment {
    pub reference: Reference,
    pub sale: SaleId,
    pub order: OrderId,
    pub amount: u64,
    pub currency: Currency,
    pub discount: Option<u64>,
    pub subtotal: Option<u64>,
    pub outcome: PaymentOutcome,
    pub reason: Option<Reason>,
    pub received_at: Timestamp,
}

/// The fields of a payment that its buyer can read.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PaymentSummary {
    #[schema(value_type = Amount)]
    amount: u64,
    currency: Currency,
    outcome: PaymentOutcome,
    reason: Option<Reason>,
}

impl From<Payment> for PaymentSummary {
    fn from(Payment { amount, currency, outcome, reason, .. }: Payment) -> Self {
        Self { amount, currency, outcome, reason }
    }
}

/// The answer to a notice.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Receipt {
    pub outcome: PaymentOutcome,
    pub reason: Option<Reason>,
    #[schema(value_type = OrderDocument)]
    pub order: Order,
}
