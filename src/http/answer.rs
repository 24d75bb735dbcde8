//! Building responses, and the one mapping from a problem to its status, headers and RFC 9457 document.

use std::cell::RefCell;

use actix_web::{
    HttpResponse,
    body::BoxBody,
    http::{
        StatusCode,
        header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE},
    },
};
use bytes::Bytes;
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::{Code, Problem};

pub type Answer = Result<HttpResponse, Problem>;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");
const PROBLEM_JSON: HeaderValue = HeaderValue::from_static("application/problem+json");
const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemDocument<'a> {
    title: &'a str,
    status: u16,
    /// Stable. Programs should decide by it.
    code: Code,
    /// The cause, and for bad input the field.
    detail: &'a str,
    /// With `sold_out`: whether unpaid orders hold units that may come back.
    #[serde(skip_serializing_if = "Option::is_none")]
    may_return: Option<bool>,
    /// With `limit_reached`: the path of the buyer's orders.
    #[serde(skip_serializing_if = "Option::is_none")]
    orders: Option<&'a str>,
}

fn spell(body: &impl Serialize) -> Bytes {
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, body).expect("wire types have only string keys");
    bytes.into()
}

fn document(status: StatusCode, content_type: HeaderValue, body: Bytes) -> HttpResponse {
    let mut response = HttpResponse::with_body(status, BoxBody::new(body));
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response.headers_mut().insert(CACHE_CONTROL, NO_STORE);
    response
}

/// Nothing may cache it.
pub fn json(status: StatusCode, body: &impl Serialize) -> HttpResponse {
    document(status, JSON, spell(body))
}

pub fn ok(body: &impl Serialize) -> Answer {
    Ok(json(StatusCode::OK, body))
}

/// A crowd gets the same refusal over and over, so each thread keeps the last one's document.
fn problem_document(problem: Problem) -> Bytes {
    thread_local!(static LAST: RefCell<Option<(Problem, Bytes)>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| match last {
        Some((known, body)) if *known == problem => body.clone(),
        _ => {
            let Problem { code, ref detail, may_return, ref orders, .. } = problem;
            let (title, status, orders) = (code.title(), code.status(), orders.as_deref());
            let body = spell(&ProblemDocument { title, status, code, detail, may_return, orders });
            last.insert((problem, body)).1.clone()
        }
    })
}

pub fn refuse(problem: Problem) -> HttpResponse {
    let status = StatusCode::from_u16(problem.code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after_s = problem.retry_after_s;
    let mut response = document(status, PROBLEM_JSON, problem_document(problem));
    match status {
        StatusCode::UNAUTHORIZED => response.headers_mut().append(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            response.headers_mut().append(RETRY_AFTER, retry_after_s.unwrap_or(1).into());
        }
        _ => {}
    }
    response
}

pub fn no_route() -> Problem {
    Problem::new(Code::NotFound, "there is no such route on this port")
}

/// `allowed` lists the methods that the path does take. `GET` implies `HEAD`.
pub fn wrong_method(allowed: &str) -> HttpResponse {
    let allowed = allowed.replace("GET", "GET, HEAD");
    let mut response = refuse(Problem::new(Code::MethodNotAllowed, format!("this route takes {allowed}")));
    if let Ok(allowed) = allowed.parse() {
        response.headers_mut().insert(actix_web::http::header::ALLOW, allowed);
    }
    response
}
