//! Describes the admin routes for orders and payments.

use serde_json::json;

use super::{Operation, buyers::purchase, sales::on_sale};
use crate::{
    http::admin::{Extended, PaymentFilter},
    model::{
        Cancellation, Code, Extension, Notice, OrderDocument, OrderFilter, OrderRecord, Payment, PurchaseBody, Receipt,
        Refund,
    },
};

pub(super) const TAG: &str = "orders";

fn on_order(id: &str, summary: &str) -> Operation {
    on_sale(TAG, id, summary).refuses(&[Code::OrderNotFound])
}

fn changes_order(id: &str, summary: &str, text: &str) -> Operation {
    on_order(id, summary).explain(text).answers::<OrderDocument>(200, "The order.").refuses(&[Code::WrongStatus])
}

pub fn buy_for_buyer() -> Operation {
    let operation = Operation::new(TAG, "buy_for_buyer", "Buy for a buyer")
        .explain("As on the public port, for a back end that knows the buyer and has no token.")
        .changed_body::<PurchaseBody>(|schema| {
            schema["properties"]["buyer"] = json!({"$ref": "#/components/schemas/BuyerId"});
            schema["required"] = json!(["items", "buyer"]);
            schema["example"]["buyer"] = "u-17".into();
        });
    purchase(operation).refuses(&[Code::Blocked, Code::RateLimited])
}

pub fn list_orders() -> Operation {
    on_sale(TAG, "list_orders", "List orders")
        .query::<OrderFilter>()
        .answers_in_pages::<OrderDocument>("The orders that MySQL has, so no queued one.")
}

pub fn export_orders() -> Operation {
    on_sale(TAG, "export_orders", "Export orders")
        .explain("It is streamed. If it fails midway, its last line starts with `INCOMPLETE EXPORT` and it breaks off.")
        .query::<OrderFilter>()
        .answers_file("text/csv", "UTF-8 with a byte order mark. No cell is read as a formula.")
}

pub fn get_order() -> Operation {
    on_order("get_order", "Read an order").answers::<OrderRecord>(200, "The order, its history and its payments.")
}

pub fn pay_order() -> Operation {
    on_order("pay_order", "Record a payment")
        .explain(
            "The answer follows the commit. A repeated `reference` changes nothing and gets its current outcome: \
             `refunded` after a refund. A late payment takes its units again if it can, unless the buyer is blocked or \
             the cancellation was final. With `refund_due`, the shop owes the money back.",
        )
        .body::<Notice>()
        .answers::<Receipt>(200, "What became of the payment.")
        .refuses(&[Code::ReferenceReused])
}

pub fn cancel_order() -> Operation {
    changes_order("cancel_order", "Cancel an order", "Its units go back on sale. A paid order needs a refund instead.")
        .optional_body::<Cancellation>()
}

pub fn extend_order() -> Operation {
    changes_order("extend_order", "Extend an order", "Moves an unpaid order's deadline to at least this time.")
        .body::<Extension>()
}

pub fn refund_order() -> Operation {
    changes_order("refund_order", "Record a refund", "For a paid order whose money the shop has already returned.")
        .body::<Refund>()
}

pub fn extend_orders() -> Operation {
    on_sale(TAG, "extend_orders", "Extend every unpaid order")
        .explain("For an outage of the payment provider. No deadline moves to an earlier time.")
        .body::<Extension>()
        .answers::<Extended>(200, "How many moved.")
}

pub fn list_payments() -> Operation {
    on_sale(TAG, "list_payments", "List payments")
        .explain("`outcome=refund_due` lists what the shop owes.")
        .query::<PaymentFilter>()
        .answers_in_pages::<Payment>("In the order of their references.")
}

pub fn settle_refund() -> Operation {
    on_sale(TAG, "settle_refund", "Settle a refund that was due")
        .answers::<Payment>(200, "The payment, now `refunded`.")
        .refuses(&[Code::PaymentNotFound, Code::WrongStatus])
}

pub fn erase_buyer() -> Operation {
    Operation::new(TAG, "erase_buyer", "Erase a buyer's personal data")
        .explain(
            "Removes name, email, address and metadata from the buyer's orders and events, in every sale; \
             the reason of their blocklist entry; and their e-mail addresses from other reasons.",
        )
        .answers_nothing(204, "The data is erased.")
        .sends(&[204], "Erased-Orders", true, "The number of the buyer's orders, also on a repeat.")
}
