//! The admin API's routes, each with the least key that may call it and its entry in the OpenAPI document.

mod call;
mod entrance;
mod export;
mod orders;
mod router;
mod sales;
mod webhooks;

use actix_web::http::Method;

use super::openapi as about;
use crate::guard::Scope::{Admin, Read, Shop};
use call::{Call, Route, on};
pub use orders::{Extended, PaymentFilter};
pub use router::Router;
pub use sales::Outcomes;

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const PUT: Method = Method::PUT;
const DELETE: Method = Method::DELETE;

/// The router tries them in turn, so the busiest come first.
pub fn table() -> Vec<(String, Vec<Route>)> {
    let mut table = Vec::new();
    let mut path = |path: &str, methods| table.push((format!("/admin/v1{path}"), methods));
    path("/sales/{sale}/orders/{order}/payments", vec![on(POST, Shop, orders::pay, about::pay_order)]);
    path("/sales/{sale}/passes", vec![on(POST, Shop, entrance::issue_pass, about::issue_pass)]);
    path(
        "/sales/{sale}/orders",
        vec![on(GET, Read, orders::list, about::list_orders), on(POST, Shop, orders::buy, about::buy_for_buyer)],
    );
    path("/sales/{sale}/orders/{order}", vec![on(GET, Read, orders::show, about::get_order)]);
    path("/sales/{sale}/orders/{order}/cancel", vec![on(POST, Shop, orders::cancel, about::cancel_order)]);
    path("/sales/{sale}/orders/{order}/extend", vec![on(POST, Shop, orders::extend, about::extend_order)]);
    path("/sales/{sale}/orders/{order}/refund", vec![on(POST, Shop, orders::refund, about::refund_order)]);
    path("/sales/{sale}/extend", vec![on(POST, Shop, orders::extend_all, about::extend_orders)]);
    path("/sales/{sale}/payments", vec![on(GET, Read, orders::payments, about::list_payments)]);
    path(
        "/sales/{sale}/payments/{reference}/refunded",
        vec![on(POST, Shop, orders::mark_refunded, about::settle_refund)],
    );
    path("/sales/{sale}/events", vec![on(GET, Read, sales::events, about::list_events)]);
    path("/sales/{sale}/orders.csv", vec![on(GET, Read, export::orders, about::export_orders)]);
    path("/sales/{sale}/webhooks", vec![on(GET, Read, webhooks::backlog_of_sale, about::get_sale_webhooks)]);
    path("/sales/{sale}/webhooks/replay", vec![on(POST, Admin, webhooks::replay, about::replay_webhooks)]);
    path("/webhooks", vec![on(GET, Read, webhooks::backlog, about::get_webhooks)]);
    path("/sales/{sale}/stock", vec![on(GET, Read, sales::stock, about::get_stock)]);
    path("/sales/{sale}/room", vec![on(GET, Read, entrance::room, about::get_room)]);
    path("/sales/{sale}/audit", vec![on(GET, Read, sales::audit, about::audit_sale)]);
    path("/sales/{sale}/pause", vec![on(POST, Admin, sales::pause, about::pause_sale)]);
    path("/sales/{sale}/resume", vec![on(POST, Admin, sales::resume, about::resume_sale)]);
    path("/sales/{sale}/items/{item}/adjustments", vec![on(POST, Admin, sales::adjust, about::adjust_stock)]);
    path(
        "/sales/{sale}",
        vec![
            on(GET, Read, sales::show, about::get_sale),
            on(PUT, Admin, sales::put, about::put_sale),
            on(DELETE, Admin, sales::delete, about::delete_sale),
        ],
    );
    path("/sales", vec![on(GET, Read, sales::list, about::list_sales)]);
    path("/outcomes", vec![on(GET, Read, sales::outcomes, about::get_outcomes)]);
    path("/blocklist/{kind}", vec![on(GET, Read, entrance::blocks, about::list_blocks)]);
    // The value may be a range with its slash unescaped.
    path(
        "/blocklist/{kind}/{value:.+}",
        vec![
            on(GET, Read, entrance::show_block, about::get_block),
            on(PUT, Admin, entrance::block, about::block),
            on(DELETE, Admin, entrance::unblock, about::unblock),
        ],
    );
    path("/buyers/{buyer}/personal-data", vec![on(DELETE, Admin, orders::erase, about::erase_buyer)]);
    table
}
