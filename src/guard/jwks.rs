//! The shop's public keys. They are fetched on a timer and, seldom, for a key id that is new; a failed fetch keeps the
//! keys that were there, so the provider's outage stops nobody whose key is known.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use jsonwebtoken::Algorithm;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

use super::public_key::PublicKey;
use crate::telemetry::Health;

/// How long a key that the provider has withdrawn may still be believed.
const REFRESH: Duration = Duration::from_secs(60);
/// The least time between two fetches that tokens cause, and between tries while the provider fails.
const COOLDOWN: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_BYTES: usize = 256 << 10;
const MAX_WITHDRAWN_IDS: usize = 64;

pub struct Jwks {
    url: Url,
    client: reqwest::Client,
    key_set: ArcSwap<KeySet>,
    /// When a token last caused a fetch. Held during every fetch, so that there is one at a time.
    asked: Mutex<Option<Instant>>,
    health: Health,
}

#[derive(Default)]
struct KeySet {
    keys: Vec<PublicKey>,
    /// Ids that an earlier fetch returned and the last one did not, newest first.
    withdrawn_ids: Vec<String>,
}

impl KeySet {
    fn iter_published_ids(&self) -> impl Iterator<Item = &String> {
        self.keys.iter().filter_map(|key| key.id.as_ref())
    }

    fn iter_known_ids(&self) -> impl Iterator<Item = &String> {
        self.iter_published_ids().chain(&self.withdrawn_ids)
    }
}

pub enum KeyError {
    /// The provider does not publish the key.
    NotPublished,
    /// The fetch failed or is in its cooldown, so the key may exist.
    Unknown,
}

/// Fetches the key set once, for `doctor`, and counts the keys that one of `algorithms` can use.
pub async fn count_login_keys(url: &Url, algorithms: &[Algorithm]) -> anyhow::Result<usize> {
    let keys = Jwks::new(url.clone())?.fetch().await?;
    let usable = keys.iter().filter(|key| algorithms.iter().any(|algorithm| key.fits(*algorithm, None))).count();
    ensure!(usable > 0, "no key in the set is for one of auth.algorithms");
    Ok(usable)
}

impl Jwks {
    pub fn new(url: Url) -> anyhow::Result<Self> {
        let client = crate::config::client_for(&url)
            .timeout(FETCH_TIMEOUT)
            .https_only(url.scheme() == "https")
            .pool_max_idle_per_host(0)
            .build()
            .context("cannot set up the client for auth.jwks_url")?;
        Ok(Self { url, client, key_set: ArcSwap::default(), asked: Mutex::default(), health: Health::new("jwks") })
    }

    /// Whether `predicate` holds for a cached key that matches `algorithm` and `id`.
    pub fn any_key(&self, algorithm: Algorithm, id: Option<&str>, predicate: impl Fn(&PublicKey) -> bool) -> bool {
        self.key_set.load().keys.iter().any(|key| key.fits(algorithm, id) && predicate(key))
    }

    pub fn has_key(&self, algorithm: Algorithm, id: Option<&str>) -> bool {
        self.any_key(algorithm, id, |_| true)
    }

    /// Fetches the set for a key that is not cached, unless a token caused a fetch within `COOLDOWN`.
    pub async fn fetch_key(&self, algorithm: Algorithm, id: Option<&str>) -> Result<(), KeyError> {
        let mut asked = self.asked.lock().await;
        let should_fetch = !self.has_key(algorithm, id) && asked.is_none_or(|at| at.elapsed() >= COOLDOWN);
        if should_fetch {
            // Noted first, since the request may be dropped in the middle of the fetch.
            *asked = Some(Instant::now());
            self.load().await;
        }
        if self.has_key(algorithm, id) {
            return Ok(());
        }
        // Any other id may have been published since the last fetch.
        let is_known_id = self.key_set.load().iter_known_ids().any(|known| Some(known.as_str()) == id);
        Err(if is_known_id || (should_fetch && self.health.is_up()) {
            KeyError::NotPublished
        } else {
            KeyError::Unknown
        })
    }

    /// Fetches the keys, and says how long to wait before doing so again.
    pub async fn refresh(&self) -> Duration {
        let _one_at_a_time = self.asked.lock().await;
        self.load().await;
        if self.health.is_up() { REFRESH } else { COOLDOWN }
    }

    async fn load(&self) {
        match self.fetch().await {
            Ok(keys) => {
                let mut key_set = KeySet { keys, withdrawn_ids: Vec::new() };
                let previous = self.key_set.load_full();
                let withdrawn =
                    previous.iter_known_ids().filter(|&id| key_set.iter_published_ids().all(|kept| kept != id));
                key_set.withdrawn_ids = withdrawn.take(MAX_WITHDRAWN_IDS).cloned().collect();
                self.key_set.store(Arc::new(key_set));
                self.health.ok();
            }
            Err(error) => self.health.failed(format_args!("auth.jwks_url: {error:#}")),
        }
    }

    async fn fetch(&self) -> anyhow::Result<Vec<PublicKey>> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<serde_json::Value>,
        }

        // The URL may hold a secret.
        let quiet = reqwest::Error::without_url;
        let response = self.client.get(self.url.clone()).send().await.map_err(quiet)?;
        let mut response = response.error_for_status().map_err(quiet)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(quiet)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_BYTES, "the key set is over {MAX_BYTES} bytes");
        }
        let document: Document = serde_json::from_slice(&body).context("the answer is not a key set")?;
        let keys: Vec<_> = document.keys.iter().filter_map(PublicKey::from_jwk).collect();
        ensure!(!keys.is_empty(), "the set holds no RSA, P-256, P-384 or Ed25519 signing key");
        Ok(keys)
    }
}
