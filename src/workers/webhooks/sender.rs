//! One attempt to hand one event to a receiver, signed as Standard Webhooks says.

use std::{
    error::Error,
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{
    Client, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect,
};
use ring::hmac;

use crate::{
    config,
    model::{Blame, Event, Timestamp},
    mysql::Suspension,
};

/// An answer's body means nothing. It is read, up to here, only so that its connection can be used again.
const MAX_ANSWER_BYTES: usize = 64 * 1024;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Sender {
    pub settings: config::Webhook,
    client: Client,
    keys: Vec<hmac::Key>,
}

pub struct Failure {
    pub blame: Blame,
    /// Holds nothing of the URL or the answer's body, so it can be logged and shown.
    pub cause: String,
    pub is_gone: bool,
    pub retry_after: Option<Duration>,
}

impl Failure {
    /// `Retry-After` on a response that rejects only its event delays only that event.
    pub fn get_suspension(&self) -> Option<Suspension> {
        if self.is_gone {
            return Some(Suspension::Disabled);
        }
        self.retry_after.filter(|_| self.blame == Blame::Receiver).map(Suspension::RetryAfter)
    }
}

impl Sender {
    pub fn new(settings: &config::Webhook) -> reqwest::Result<Self> {
        // A redirect would take buyers' data to a place that the operator never named.
        let client =
            config::client_for(&settings.url).redirect(redirect::Policy::none()).timeout(settings.timeout).build()?;
        let keys = settings.keys().map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key)).collect();
        Ok(Self { settings: settings.clone(), client, keys })
    }

    pub async fn send(&self, event: &Event) -> Result<(), Failure> {
        let body = serde_json::to_string(event).expect("an event has only string keys");
        let timestamp = Timestamp::now().ms() / 1000;
        let request = self
            .client
            .post(self.settings.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", &event.id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", self.signatures(&format!("{}.{timestamp}.{body}", event.id)));
        let answer = request.body(body).send().await.map_err(|error| self.unanswered(error))?;
        let status = answer.status();
        let retry_after = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = retry_after.and_then(|value| parse_retry_after(value, SystemTime::now()));
        discard(answer).await;
        if status.is_success() {
            return Ok(());
        }
        Err(Failure {
            blame: Blame::for_status(status.as_u16()),
            cause: format!("answered {}", status.as_u16()),
            is_gone: status == StatusCode::GONE,
            retry_after,
        })
    }

    /// One for each secret, so that the receiver can change over at a time of its own.
    fn signatures(&self, content: &str) -> String {
        let sign = |key| format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, content.as_bytes())));
        self.keys.iter().map(sign).collect::<Vec<_>>().join(" ")
    }

    fn unanswered(&self, error: reqwest::Error) -> Failure {
        let cause = if error.is_timeout() {
            format!("no answer within {} ms", self.settings.timeout.as_millis())
        } else {
            let error = error.without_url();
            let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
            format!("no answer: {:.500}", root.unwrap_or(&error).to_string())
        };
        Failure { blame: Blame::Receiver, cause, is_gone: false, retry_after: None }
    }
}

/// The delay in a `Retry-After` header, which holds seconds or an HTTP date, up to `MAX_RETRY_AFTER`.
fn parse_retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let value = value.trim();
    let delay = if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        Duration::from_secs(value.parse().unwrap_or(u64::MAX))
    } else {
        httpdate::parse_http_date(value).ok()?.duration_since(now).ok()?
    };
    (!delay.is_zero()).then(|| delay.min(MAX_RETRY_AFTER))
}

async fn discard(mut answer: Response) {
    let mut bytes = 0;
    while bytes < MAX_ANSWER_BYTES
        && let Ok(Some(chunk)) = answer.chunk().await
    {
        bytes += chunk.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_parsed_and_bounded() {
        let now = httpdate::parse_http_date("Fri, 08 Jan 2027 12:00:00 GMT").unwrap();
        for (value, expected_s) in [
            ("120", Some(120)),
            ("99999999999999999999999", Some(3600)),
            ("Fri, 08 Jan 2027 12:01:00 GMT", Some(60)),
            ("Friday, 08-Jan-27 12:01:00 GMT", Some(60)),
            ("Fri Jan  8 12:01:00 2027", Some(60)),
            ("Sat, 09 Jan 2027 12:00:00 GMT", Some(3600)),
            ("Fri, 08 Jan 2027 11:00:00 GMT", None),
            ("0", None),
            ("-5", None),
            ("", None),
        ] {
            assert_eq!(parse_retry_after(value, now), expected_s.map(Duration::from_secs), "{value:?}");
        }
    }
}
