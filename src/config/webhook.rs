//! One receiver of webhooks, and the rules on its settings.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use super::{
    Secrets,
    check::{Checked, is_word, require, web_url},
    values::{list, millis},
};
use crate::model::EventType;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    name: Option<String>,
    #[serde(deserialize_with = "secret_url")]
    pub url: Url,
    /// Never empty.
    pub secret: Secrets,
    /// Empty means every type.
    #[serde(default, deserialize_with = "event_types")]
    pub events: Vec<EventType>,
    #[serde(default = "default_concurrency")]
    pub concurrency: usize,
    #[serde(rename = "timeout_ms", default = "default_timeout", deserialize_with = "millis")]
    pub timeout: Duration,
}

/// `Url`'s own error would quote the text, token and all.
fn secret_url<'de, D: Deserializer<'de>>(input: D) -> Result<Url, D::Error> {
    String::deserialize(input)?.parse().map_err(Error::custom)
}

fn default_concurrency() -> usize {
    32
}

fn default_timeout() -> Duration {
    Duration::from_secs(15)
}

fn event_types<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<EventType>, D::Error> {
    let known = EventType::ALL.iter().map(|kind| kind.as_str()).collect::<Vec<_>>().join(", ");
    let parse = |name: String| name.parse().map_err(|()| Error::custom(format!("{name:?} is not one of {known}")));
    list(input)?.into_iter().map(parse).collect()
}

impl Webhook {
    /// What MySQL, the log and the API call this receiver. A URL may hold a secret, so only its host shows.
    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| {
            let digest = xxhash_rust::xxh3::xxh3_64(self.url.as_str().as_bytes());
            format!("{:.200}-{:08x}", self.url.host_str().unwrap_or_default(), digest as u32)
        })
    }

    /// The bytes that the secrets spell.
    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        let key = |secret: &str| BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
        self.secret.expose().filter_map(key).filter(|key| !key.is_empty())
    }

    pub fn wants(&self, kind: EventType) -> bool {
        self.events.is_empty() || self.events.contains(&kind)
    }
}

pub(super) fn check(webhooks: &[Webhook]) -> Checked {
    for (index, webhook) in webhooks.iter().enumerate() {
        let key = |name| format!("webhooks[{index}].{name}");
        web_url(Some(&webhook.url), &key("url"))?;
        require(
            !webhook.secret.is_empty() && webhook.keys().count() == webhook.secret.expose().count(),
            &key("secret"),
            "must be whsec_ and then base64, such as `openssl rand -base64 32` prints",
        )?;
        require(
            webhook.name.as_ref().is_none_or(|name| is_word(name, "-_.") && name.len() <= 64),
            &key("name"),
            "must be 1 to 64 letters, digits, or any of - _ .",
        )?;
        require(
            webhooks[..index].iter().all(|earlier| earlier.name() != webhook.name()),
            &key("name"),
            "is that of an earlier receiver; receivers that share a url need different names",
        )?;
        require((1..=256).contains(&webhook.concurrency), &key("concurrency"), "must be 1 to 256")?;
        require((1..=60_000).contains(&webhook.timeout.as_millis()), &key("timeout_ms"), "must be 1 to 60000")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::config::Settings;

    const TABLE: &str = "[[webhooks]]\nurl = 'https://shop.example/hooks/hidden'\nsecret = 'whsec_c2VjcmV0'\n";

    #[test]
    fn a_receiver_is_named_after_its_host_and_signs_with_the_bytes_of_its_secret() {
        let webhook = Settings::from_layers(TABLE, &[]).unwrap().webhooks.remove(0);
        assert!(webhook.name().starts_with("shop.example-") && !webhook.name().contains("hidden"));
        assert_eq!(webhook.keys().collect::<Vec<_>>(), [b"secret"]);
    }

    #[test]
    fn a_mistake_is_named_and_no_secret_is_quoted() {
        for (toml, named) in [
            (TABLE.replace("c2VjcmV0", "hidden!"), "webhooks[0].secret"),
            (TABLE.replace("c2VjcmV0", ""), "webhooks[0].secret"),
            (TABLE.repeat(2), "webhooks[1].name"),
            (format!("{TABLE}name = 'a b'"), "webhooks[0].name"),
            (format!("{TABLE}events = ['order.payed']"), "order.paid"),
            (format!("{TABLE}concurrency = 0"), "webhooks[0].concurrency"),
            (format!("{TABLE}timeout_ms = 0"), "webhooks[0].timeout_ms"),
        ] {
            let error = Settings::from_layers(&toml, &[]).unwrap_err().to_string();
            assert!(error.contains(named) && !error.contains("hidden"), "{error}");
        }
    }
}
