//! Describes the admin routes for a sale as a whole.

use super::Operation;
use crate::{
    http::admin::Outcomes,
    model::{Adjustment, AdjustmentBody, Audit, Code, SaleSpec, SaleStatus, Stock},
};

pub(super) const TAG: &str = "sales";

/// An operation on a sale that must exist.
pub(super) fn on_sale(tag: &str, id: &str, summary: &str) -> Operation {
    Operation::new(tag, id, summary).refuses(&[Code::SaleNotFound])
}

fn answers_sale(operation: Operation, status: u16, description: &str) -> Operation {
    operation.answers::<SaleStatus>(status, description).sends(&[status], "ETag", true, "The version, for `If-Match`.")
}

pub fn list_sales() -> Operation {
    Operation::new(TAG, "list_sales", "List sales").answers_in_pages::<SaleStatus>("In the order of their ids.")
}

pub fn get_sale() -> Operation {
    answers_sale(on_sale(TAG, "get_sale", "Read a sale"), 200, "The sale. It can be sent back as it is.")
}

pub fn put_sale() -> Operation {
    let operation = Operation::new(TAG, "put_sale", "Create or change a sale")
        .explain(
            "An item's `stock` is fixed once it has an order, so saving an old copy never undoes a sale or a restock. \
             `ends_at` must be after `starts_at`, item ids must differ, and no new id is `.` or `..`.",
        )
        .takes("header", "If-Match", false, "Write only over the version with this `ETag`.")
        .takes("header", "If-None-Match", false, "`*` writes only if there is no such sale.")
        .body::<SaleSpec>()
        .refuses(&[Code::StockFixed, Code::CurrencyImmutable, Code::RehearsalFixed, Code::PreconditionFailed]);
    answers_sale(answers_sale(operation, 201, "The new sale."), 200, "The changed sale.")
}

pub fn delete_sale() -> Operation {
    on_sale(TAG, "delete_sale", "Delete a sale")
        .explain("Only a rehearsal, or a sale that has no orders.")
        .answers_nothing(204, "It is gone.")
        .refuses(&[Code::SaleHasOrders])
}

pub fn pause_sale() -> Operation {
    let operation = on_sale(TAG, "pause_sale", "Pause a sale").explain("New orders stop. Payments and expiry go on.");
    answers_sale(operation, 200, "The sale.")
}

pub fn resume_sale() -> Operation {
    answers_sale(on_sale(TAG, "resume_sale", "Resume a sale"), 200, "The sale.")
}

pub fn get_stock() -> Operation {
    on_sale(TAG, "get_stock", "Read the stock").answers::<Stock>(200, "Each item's units, and the queue's backlog.")
}

pub fn adjust_stock() -> Operation {
    on_sale(TAG, "adjust_stock", "Restock, or take units away")
        .idempotency_key()
        .body::<AdjustmentBody>()
        .answers::<Adjustment>(200, "The adjustment; for a repeated key, the first one.")
        .refuses(&[Code::ItemNotFound, Code::BelowOrdered])
}

pub fn audit_sale() -> Operation {
    on_sale(TAG, "audit_sale", "Audit a sale")
        .explain("Recounts stock and limits from the orders, and compares both stores. It is right during a sale too.")
        .answers::<Audit>(200, "The checks. `ok` says whether all of them hold.")
}

pub fn get_outcomes() -> Operation {
    Operation::new(TAG, "get_outcomes", "Count purchases by outcome")
        .explain("Over all replicas and sales. The counts start again if Redis loses its data.")
        .answers::<Outcomes>(200, "The counts.")
}
