//! The rules on settings that their types do not already hold.

use std::{path::Path, time::Duration};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{MysqlTls, Settings, SettingsError};

const REDIS_SCHEMES: [&str; 6] =
    ["redis", "rediss", "redis-cluster", "rediss-cluster", "redis-sentinel", "rediss-sentinel"];
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);

pub(super) type Checked = Result<(), SettingsError>;

impl Settings {
    pub(super) fn check(&self) -> Checked {
        self.check_http()?;
        self.check_stores()?;
        self.auth.check()?;
        require(self.orders.max_backlog > 0, "orders.max_backlog", "must be at least 1")?;
        require(self.orders.max_backlog_bytes > 0, "orders.max_backlog_bytes", "must be at least 1")?;
        require(self.cache.refresh >= SHORTEST_PERIOD, "cache.refresh_ms", "must be at least 10")?;
        require(!self.cache.channel.is_empty(), "cache.channel", "must not be empty")?;
        require(self.sync.reconcile >= SHORTEST_PERIOD, "sync.reconcile_ms", "must be at least 10")?;
        web_url(self.telemetry.otlp_url.as_ref(), "telemetry.otlp_url")?;
        super::webhook::check(&self.webhooks)
    }

    fn check_http(&self) -> Checked {
        let http = &self.http;
        require(
            http.listen != http.admin_listen || http.listen.port() == 0,
            "http.admin_listen",
            "must differ from http.listen",
        )?;
        for origin in http.cors_origins.iter().filter(|origin| *origin != "*") {
            require(
                Url::parse(origin).is_ok_and(|url| url.origin().ascii_serialization() == *origin),
                "http.cors_origins",
                &format!("{origin:?} is not an origin; write it like https://shop.example, with no final slash"),
            )?;
        }
        require(
            is_word(&http.client_address_header, "-_"),
            "http.client_address_header",
            "must be a header's name, such as X-Forwarded-For",
        )
    }

    fn check_stores(&self) -> Checked {
        let redis = store_url(&self.redis.url, &REDIS_SCHEMES, "redis.url")?;
        // A brace would become the hash tag and put every sale on one cluster node.
        require(
            is_word(&self.redis.prefix, "-_.:"),
            "redis.prefix",
            "must be one or more letters, digits, or any of - _ . :",
        )?;
        ca_file(self.redis.ca_file.as_deref(), redis.scheme().starts_with("rediss"), "redis.ca_file", "redis.url")?;
        let mysql = store_url(&self.mysql.url, &["mysql"], "mysql.url")?;
        require(mysql.path().len() > 1, "mysql.url", "names no database; write mysql://user:password@host/database")?;
        ca_file(self.mysql.ca_file.as_deref(), self.mysql.tls != MysqlTls::Disabled, "mysql.ca_file", "mysql.tls")
    }
}

pub(super) fn require(holds: bool, key: &str, reason: &str) -> Checked {
    if holds { Ok(()) } else { Err(SettingsError::setting(key, reason)) }
}

pub(super) fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub(super) fn web_url(url: Option<&Url>, key: &str) -> Checked {
    require(url.is_none_or(|url| matches!(url.scheme(), "http" | "https")), key, "must start with https:// or http://")
}

fn store_url(url: &SecretString, schemes: &[&str], key: &str) -> Result<Url, SettingsError> {
    let url = Url::parse(url.expose_secret()).map_err(|error| {
        SettingsError::setting(key, format!("is not a URL ({error}); percent-encode any / ? # or @ in a password"))
    })?;
    require(schemes.contains(&url.scheme()), key, &format!("must start with {}://", schemes.join("://, ")))?;
    require(url.host().is_some(), key, "names no host")?;
    Ok(url)
}

/// Whoever names an authority believes that the connection is encrypted, so TLS being off is an error.
fn ca_file(path: Option<&Path>, tls: bool, key: &str, switch: &str) -> Checked {
    let Some(path) = path else { return Ok(()) };
    require(tls, key, &format!("is set, but {switch} does not ask for TLS"))?;
    require(path.is_file(), key, &format!("there is no file {}", path.display()))?;
    let readable = CertificateDer::from_pem_file(path).is_ok();
    require(readable, key, &format!("{} cannot be read as PEM certificates", path.display()))
}
