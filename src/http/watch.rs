//! The last step of every API request on either port: its latency, its id and, if it failed or was slow, its span.

use std::time::Instant;

use actix_web::{
    HttpResponse,
    dev::RequestHead,
    http::{
        Method, Uri,
        header::{ETAG, HeaderName, HeaderValue},
    },
};

use super::{
    answer::{Answer, refuse},
    request::detached,
};
use crate::{
    model::SaleId,
    telemetry::{Request, RequestSpan, metrics},
};

static REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const MAX_ID_BYTES: usize = 128;

/// All that the last step needs of a request, so that the rest can be freed while the answer is awaited.
pub struct Watch {
    started: Instant,
    method: Method,
    uri: Uri,
    is_purchase: bool,
    id: Option<HeaderValue>,
    traceparent: Option<HeaderValue>,
}

impl Watch {
    pub fn start(head: &RequestHead) -> Self {
        Self {
            started: Instant::now(),
            method: head.method.clone(),
            uri: head.uri.clone(),
            is_purchase: head.method == Method::POST && head.uri.path().ends_with("/orders"),
            id: head.headers.get(&REQUEST_ID).filter(|id| id.len() <= MAX_ID_BYTES).and_then(detached),
            traceparent: head.headers.get(&TRACEPARENT).and_then(detached),
        }
    }

    /// `pattern` is the route's, if actix's router has matched one.
    #[inline]
    pub fn finish(mut self, pattern: Option<&str>, answer: Answer) -> HttpResponse {
        let elapsed = self.started.elapsed();
        if self.is_purchase {
            metrics().purchase_latency.observe(elapsed);
        }
        let status = answer.as_ref().map_or_else(|problem| problem.code.status(), |ok| ok.status().as_u16());
        if let Some(span) = RequestSpan::if_notable(status, elapsed) {
            self.id = self.record(span, pattern, &answer);
        }
        let mut response = answer.unwrap_or_else(refuse);
        // An answer with a tag may be cached, and would show one caller's id to others.
        if let Some(id) = self.id.filter(|_| !response.headers().contains_key(ETAG)) {
            response.headers_mut().insert(REQUEST_ID.clone(), id);
        }
        response
    }

    #[cold]
    fn record(&self, span: RequestSpan, pattern: Option<&str>, answer: &Answer) -> Option<HeaderValue> {
        let mut segments = self.uri.path().split('/').skip_while(|segment| *segment != "sales").skip(1);
        let sale = segments.next().and_then(|sale| sale.parse::<SaleId>().ok());
        let id = span.record(Request {
            method: self.method.as_str(),
            route: pattern.unwrap_or_else(|| public_route(&segments.collect::<Vec<_>>())),
            sale: sale.as_deref(),
            id: self.id.as_ref().and_then(|id| id.to_str().ok()),
            traceparent: self.traceparent.as_ref().map(HeaderValue::as_bytes),
            detail: answer.as_ref().err().map(|problem| problem.detail.to_string()),
        });
        id.try_into().ok()
    }
}

/// The public API does not go through actix's router, which would know its patterns.
fn public_route(after_sale: &[&str]) -> &'static str {
    match after_sale {
        [] => "/v1/sales/{sale}",
        ["room"] => "/v1/sales/{sale}/room",
        ["orders"] => "/v1/sales/{sale}/orders",
        ["orders", _] => "/v1/sales/{sale}/orders/{order}",
        ["orders", _, "cancel"] => "/v1/sales/{sale}/orders/{order}/cancel",
        _ => "unknown",
    }
}
