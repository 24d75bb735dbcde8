//! Settings that are one of a few words.

use serde::Deserialize;

/// Which duties a replica takes. Every role serves health and metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Role {
    /// Answer requests and do the background work
    All,
    /// Only answer requests
    Api,
    /// Only do the background work: writing orders, expiry, admission, webhooks
    Worker,
}

impl Role {
    pub fn serves_api(self) -> bool {
        self != Self::Worker
    }

    pub fn runs_workers(self) -> bool {
        self != Self::Api
    }
}

/// MySQL's own `ssl-mode` names, less `preferred`, which anyone on the path can turn into `disabled`, and
/// `verify_ca`: with our rustls, mysql_async checks the host name even when it is told not to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum MysqlTls {
    Disabled,
    /// Encrypted, but any certificate is believed.
    Required,
    VerifyIdentity,
}

impl TryFrom<String> for MysqlTls {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        match word.to_ascii_lowercase().replace('-', "_").as_str() {
            "false" | "off" | "disabled" => Ok(Self::Disabled),
            "required" => Ok(Self::Required),
            "true" | "on" | "verify_identity" => Ok(Self::VerifyIdentity),
            _ => Err("use true, false, disabled, required or verify_identity"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum BinlogMode {
    Auto,
    On,
    Off,
}

impl TryFrom<String> for BinlogMode {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        match word.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "on" | "true" => Ok(Self::On),
            "off" | "false" => Ok(Self::Off),
            _ => Err("use auto, on or off"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum LogFormat {
    /// Text on a terminal, else JSON.
    Auto,
    Text,
    Json,
}

impl TryFrom<String> for LogFormat {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        match word.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("use auto, text or json"),
        }
    }
}
