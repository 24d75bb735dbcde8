//! Reading a request: its bounded body, its query and the headers that both ports know.

use std::{fmt::Display, time::Duration};

use actix_web::{
    dev::RequestHead,
    http::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue},
    web::Query,
};
use bytes::{Bytes, BytesMut};
use futures_util::{FutureExt, Stream, StreamExt};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use crate::model::{Code, Key, Problem};

static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

const BODY_TIMEOUT: Duration = Duration::from_secs(5);
/// A body that is too large is read this much further, so that its sender gets the answer rather than a reset.
const MAX_EXCESS: usize = 256 * 1024;

/// Read the body before any answer, a refusal too: a connection whose body is left unread is closed.
pub async fn read_body(
    headers: &HeaderMap,
    mut payload: impl Stream<Item = Result<Bytes, impl Display>> + Unpin,
    limit: usize,
) -> Result<Bytes, Problem> {
    let too_large = || Problem::new(Code::TooLarge, format!("the body is over {} KiB", limit / 1024));
    let declared = || headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse::<usize>().ok();
    let (mut first, mut joined, mut size, mut deadline) = (None, BytesMut::new(), 0, None);
    while size <= limit + MAX_EXCESS {
        // Nearly every body has arrived with its headers, and then no timer is needed.
        let next = match payload.next().now_or_never() {
            Some(next) => next,
            None if declared() > Some(limit + MAX_EXCESS) => return Err(too_large()),
            None => {
                let deadline = *deadline.get_or_insert_with(|| Instant::now() + BODY_TIMEOUT);
                let late = |_| Problem::new(Code::TooSlow, format!("the body took over {} s", BODY_TIMEOUT.as_secs()));
                Box::pin(timeout_at(deadline, payload.next())).await.map_err(late)?
            }
        };
        let Some(chunk) = next.transpose().map_err(|error| Problem::invalid("body", error))? else { break };
        size += chunk.len();
        if size == chunk.len() {
            first = Some(chunk);
        } else if size <= limit {
            joined.extend(first.take());
            joined.extend_from_slice(&chunk);
        }
    }
    if size > limit {
        return Err(too_large());
    }
    Ok(first.unwrap_or_else(|| joined.freeze()))
}

pub fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a [u8]> {
    headers.get(name).map(|value| value.as_bytes())
}

/// A copy to keep while an order waits. A clone would keep the whole buffer that the request was read into.
pub fn detached(value: &HeaderValue) -> Option<HeaderValue> {
    HeaderValue::from_bytes(value.as_bytes()).ok()
}

pub fn authorization(headers: &HeaderMap) -> Option<&[u8]> {
    header(headers, &AUTHORIZATION)
}

/// The key may be bare or, as the IETF draft has it, in double quotes.
pub fn idempotency_key(headers: &HeaderMap) -> Result<Key, Problem> {
    let given = header(headers, &IDEMPOTENCY_KEY).unwrap_or_default();
    let bare = given.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(given);
    if bare.is_empty() {
        let detail = "Idempotency-Key: send a unique value, and the same one with every retry";
        return Err(Problem::new(Code::IdempotencyKeyRequired, detail));
    }
    str::from_utf8(bare).map_err(|_| Problem::invalid("Idempotency-Key", "must be UTF-8 text"))?.parse()
}

/// Whether a list of entity tags, as in `If-Match`, has this quoted one. A proxy that compresses may have made it weak.
pub fn lists_etag(list: &[u8], etag: &[u8]) -> bool {
    let mut tags = list.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
    tags.any(|tag| tag == b"*" || tag.strip_prefix(b"W/").unwrap_or(tag) == etag)
}

pub fn query<T: DeserializeOwned>(head: &RequestHead) -> Result<T, Problem> {
    let query = head.uri.query().unwrap_or_default();
    Query::from_query(query).map(Query::into_inner).map_err(|error| {
        // The parser does not say which parameter it failed at, so each is tried alone.
        let culprit = query.split('&').find(|pair| Query::<T>::from_query(pair).is_err());
        let name = culprit.and_then(|pair| pair.split('=').next()).unwrap_or("query");
        Problem::invalid(name, std::error::Error::source(&error).unwrap_or(&error))
    })
}
