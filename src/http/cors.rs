//! CORS for the buyers' API. The headers go on every answer, refusals too, or a shop's page could not read why it
//! was refused. Buyers send a token and no cookie, so credentials are never allowed.

use actix_web::{
    HttpResponse,
    dev::RequestHead,
    http::{
        Method,
        header::{self, HeaderValue},
    },
};

use super::request::detached;

const ALLOWED_HEADERS: &str = "Authorization, Content-Type, Idempotency-Key, Purchase-Pass, Prefer, If-None-Match, \
                               X-Request-Id, traceparent, tracestate";
const EXPOSED_HEADERS: &str = "Retry-After, Location, ETag, Date, Age, X-Request-Id";
/// The longest that Chromium keeps a preflight's answer.
const MAX_AGE_S: &str = "7200";

#[derive(Clone)]
pub enum Cors {
    Off,
    Any,
    Only(Vec<String>),
}

impl Cors {
    pub fn new(origins: &[String]) -> Self {
        match origins {
            [] => Self::Off,
            _ if origins.iter().any(|origin| origin == "*") => Self::Any,
            _ => Self::Only(origins.to_vec()),
        }
    }

    /// A preflight passes no guard: a browser shows a refused one only as a network error.
    pub fn preflight(&self, head: &RequestHead) -> Option<HttpResponse> {
        (head.method == Method::OPTIONS && !matches!(self, Self::Off)).then(|| {
            HttpResponse::NoContent()
                .insert_header((header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"))
                .insert_header((header::ACCESS_CONTROL_ALLOW_HEADERS, ALLOWED_HEADERS))
                .insert_header((header::ACCESS_CONTROL_MAX_AGE, MAX_AGE_S))
                .finish()
        })
    }

    /// What [`Self::allow`] should name, if the request's origin may read the answer.
    pub fn origin(&self, head: &RequestHead) -> Option<HeaderValue> {
        match self {
            Self::Off => None,
            Self::Any => Some(HeaderValue::from_static("*")),
            Self::Only(own) => head
                .headers
                .get(header::ORIGIN)
                .filter(|origin| own.iter().any(|own| own == *origin))
                .and_then(detached),
        }
    }

    pub fn allow(&self, origin: Option<HeaderValue>, response: &mut HttpResponse) {
        let headers = response.headers_mut();
        if matches!(self, Self::Only(_)) {
            // Also where there is no origin, or a cache would give that copy to a page that needs the headers.
            // It is one field line, because nginx before 1.23 reads only the last `Vary` of a response.
            let combined = headers.get(header::VARY).map(|vary| [vary.as_bytes(), b", Origin"].concat());
            let combined = combined.and_then(|vary| HeaderValue::try_from(vary).ok());
            headers.insert(header::VARY, combined.unwrap_or(HeaderValue::from_static("Origin")));
        }
        if let Some(origin) = origin {
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED_HEADERS));
        }
    }
}
