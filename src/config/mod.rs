//! Settings. `config/default.toml` holds every default and says what each setting means.

mod auth;
mod check;
mod load;
mod modes;
mod outbound;
#[cfg(test)]
mod tests;
mod values;
mod webhook;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use ipnet::IpNet;
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

pub use auth::Auth;
pub use load::SettingsError;
pub use modes::{BinlogMode, LogFormat, MysqlTls, Role};
pub use outbound::client_for;
pub use values::Secrets;
use values::{list, millis, optional, ranges, workers};
pub use webhook::Webhook;

/// All settings of one replica. `Debug` shows no secret.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub http: Http,
    pub redis: Redis,
    pub mysql: Mysql,
    pub auth: Auth,
    pub limits: Limits,
    pub orders: Orders,
    pub cache: Cache,
    pub sync: Syncing,
    pub log: Log,
    pub telemetry: Telemetry,
    #[serde(default)]
    pub webhooks: Vec<Webhook>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Http {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    /// At least 1: a 0 in the settings is read as the cores available.
    #[serde(deserialize_with = "workers")]
    pub workers: usize,
    #[serde(rename = "drain_ms", deserialize_with = "millis")]
    pub drain: Duration,
    #[serde(rename = "keep_alive_ms", deserialize_with = "millis")]
    pub keep_alive: Duration,
    /// Each is `*`, or an origin exactly as a browser sends it.
    #[serde(deserialize_with = "list")]
    pub cors_origins: Vec<String>,
    #[serde(deserialize_with = "ranges")]
    pub trusted_proxies: Vec<IpNet>,
    pub client_address_header: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Redis {
    pub url: SecretString,
    pub prefix: String,
    #[serde(deserialize_with = "optional")]
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mysql {
    pub url: SecretString,
    pub tls: MysqlTls,
    #[serde(deserialize_with = "optional")]
    pub ca_file: Option<PathBuf>,
}

/// Requests a second for each replica; 0 is off.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub per_address_rps: u32,
    pub per_buyer_rps: u32,
    pub total_rps: u32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Orders {
    #[serde(rename = "wait_ms", deserialize_with = "millis")]
    pub wait: Duration,
    pub max_backlog: u64,
    pub max_backlog_bytes: u64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cache {
    #[serde(rename = "refresh_ms", deserialize_with = "millis")]
    pub refresh: Duration,
    pub channel: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Syncing {
    #[serde(rename = "reconcile_ms", deserialize_with = "millis")]
    pub reconcile: Duration,
    pub binlog: BinlogMode,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub filter: String,
    #[serde(rename = "slow_ms", deserialize_with = "millis")]
    pub slow: Duration,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Telemetry {
    #[serde(deserialize_with = "optional")]
    pub otlp_url: Option<Url>,
}
