//! A purchase over HTTP, the same on both ports: its headers in, its status and `Location` out.

use actix_web::{
    HttpResponse,
    http::{
        StatusCode,
        header::{HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER},
    },
};
use bytes::Bytes;

use super::{
    answer::{Answer, json},
    request::{header, idempotency_key},
};
use crate::{
    model::{Problem, PurchaseBody, Status, Timestamp},
    shop::{Caller, Draft, Placed, Purchase, Shop},
    telemetry::{Outcome, metrics},
};

static PREFER: HeaderName = HeaderName::from_static("prefer");
static PURCHASE_PASS: HeaderName = HeaderName::from_static("purchase-pass");

pub fn read<'a>(
    sale: &'a str,
    headers: &'a HeaderMap,
    body: PurchaseBody,
    caller: Caller<'a>,
    now: Timestamp,
) -> Result<Box<Purchase<'a>>, Problem> {
    let preferences = headers.get_all(&PREFER).flat_map(|line| line.as_bytes().split(|byte| b",;".contains(byte)));
    let respond_async = { preferences }.any(|wish| wish.trim_ascii().eq_ignore_ascii_case(b"respond-async"));
    let (key, pass) = (idempotency_key(headers)?, header(headers, &PURCHASE_PASS));
    Ok(Box::new(Purchase { sale, key, body, caller, pass, respond_async, now }))
}

pub async fn draft(shop: &Shop, purchase: Result<Box<Purchase<'_>>, Problem>) -> Result<Draft, Problem> {
    shop.draft(purchase.inspect_err(count)?).await.inspect_err(count)
}

/// `base` is what comes before `/sales` on this port.
pub async fn place(shop: &Shop, base: &str, draft: Draft) -> Answer {
    shop.place(draft).await.inspect_err(count).map(|placed| respond(base, placed))
}

fn count(refusal: &Problem) {
    metrics().purchases[Outcome::Refused(refusal.code)].inc();
}

fn respond(base: &str, Placed { order, replayed }: Placed) -> HttpResponse {
    let (status, outcome) = match (order.status, replayed) {
        (Status::Queued, false) => (StatusCode::ACCEPTED, Outcome::Queued),
        (Status::Queued, true) => (StatusCode::ACCEPTED, Outcome::Replayed),
        (_, false) => (StatusCode::CREATED, Outcome::Created),
        (_, true) => (StatusCode::OK, Outcome::Replayed),
    };
    metrics().purchases[outcome].inc();
    let mut response = json(status, &order);
    let location = [base, "/sales/", &order.sale, "/orders/", order.id.spell(&mut [0; 36])].concat();
    if let Ok(location) = HeaderValue::from_maybe_shared(Bytes::from(location)) {
        response.headers_mut().insert(LOCATION, location);
    }
    if status == StatusCode::ACCEPTED {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
