//! One embedded file. Its compressed form and its headers are made once and never freed, so that answering copies
//! only pointers and shares no reference count between cores.

use std::io::Read;

use actix_web::{
    HttpResponse,
    dev::RequestHead,
    http::{
        Method, StatusCode,
        header::{self, HeaderName, HeaderValue},
    },
};
use flate2::{Compression, read::GzEncoder};
use xxhash_rust::xxh3::xxh3_64;

use crate::http::{
    answer::wrong_method,
    request::{header as header_of, lists_etag},
};

/// Only the service's own scripts and styles, and no way to turn text into markup. Pictures come from the shop.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' https: http:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub struct File {
    plain: &'static [u8],
    gzipped: &'static [u8],
    /// The hash in quotes. It is sent as a weak tag, since it names both encodings.
    tag: String,
    /// What a 304 repeats.
    validators: [(HeaderName, HeaderValue); 3],
    description: Vec<(HeaderName, HeaderValue)>,
}

impl File {
    pub fn new(name: &str, text: &'static str, cache_control: &'static str) -> Self {
        let (plain, mut gzipped) = (text.as_bytes(), Vec::new());
        GzEncoder::new(plain, Compression::best()).read_to_end(&mut gzipped).expect("memory can be read");
        // A cache keeps the policy that came with the body, so a new policy needs a new tag.
        let tag = format!("\"{:016x}\"", xxh3_64(plain) ^ xxh3_64(POLICY.as_bytes()));
        let validators = [
            (header::ETAG, HeaderValue::from_static(format!("W/{tag}").leak())),
            (header::CACHE_CONTROL, HeaderValue::from_static(cache_control)),
            (header::VARY, HeaderValue::from_static("Accept-Encoding")),
        ];
        let description = describe(name).into_iter().map(|(name, value)| (name, HeaderValue::from_static(value)));
        Self { plain, gzipped: gzipped.leak(), tag, validators, description: description.collect() }
    }

    pub fn answer(&self, head: &RequestHead) -> HttpResponse {
        if !matches!(head.method, Method::GET | Method::HEAD) {
            return wrong_method("GET");
        }
        let known = header_of(head.headers(), &header::IF_NONE_MATCH);
        let unchanged = known.is_some_and(|tags| lists_etag(tags, self.tag.as_bytes()));
        let mut response = HttpResponse::new(if unchanged { StatusCode::NOT_MODIFIED } else { StatusCode::OK });
        let description = if unchanged { &[] } else { &self.description[..] };
        for (name, value) in self.validators.iter().chain(description) {
            response.headers_mut().insert(name.clone(), value.clone());
        }
        if unchanged {
            return response;
        }
        let accepted = head.headers().get(header::ACCEPT_ENCODING).and_then(|list| list.to_str().ok());
        let gzip = accepted.is_some_and(|list| list.split(',').any(allows_gzip));
        if gzip {
            response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        response.set_body(if gzip { self.gzipped } else { self.plain }).map_into_boxed_body()
    }
}

fn describe(name: &str) -> Vec<(HeaderName, &'static str)> {
    let mut headers = match name.rsplit('.').next() {
        Some("html") => vec![
            (header::CONTENT_TYPE, "text/html; charset=utf-8"),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::REFERRER_POLICY, "strict-origin-when-cross-origin"),
        ],
        // The same for every origin, so that a cache holds one copy of the module that shops import.
        Some("js") => {
            vec![(header::CONTENT_TYPE, "text/javascript; charset=utf-8"), (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")]
        }
        Some("css") => vec![(header::CONTENT_TYPE, "text/css; charset=utf-8")],
        Some("json") => vec![(header::CONTENT_TYPE, "application/json")],
        Some("svg") => vec![(header::CONTENT_TYPE, "image/svg+xml")],
        _ => unreachable!("{name} is embedded, but its type is not known"),
    };
    headers.push((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    headers
}

fn allows_gzip(entry: &str) -> bool {
    let (coding, weight) = entry.split_once(';').unwrap_or((entry, ""));
    let refused = weight.trim().strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0));
    coding.trim().eq_ignore_ascii_case("gzip") && !refused
}
