//! Reads `redis.url`: which kind of deployment it names, and how to log in to any one of its servers.

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use fred::prelude::{Config, ServerConfig};
use fred::types::config::Server;
use secrecy::ExposeSecret;
use tokio::runtime::Handle;

use super::{link::Link, tls::TrustStore};
use crate::config;

pub enum Deployment {
    Single(Server),
    Sentinel { sentinels: Vec<Link>, service: String },
    Cluster { seeds: Vec<Server> },
}

#[derive(Clone)]
pub struct Dialer {
    config: Config,
    /// `None` without TLS.
    trust_store: Option<Arc<TrustStore>>,
    runtime: Handle,
}

impl Dialer {
    pub fn new(settings: &config::Redis) -> anyhow::Result<(Self, Deployment)> {
        // Given `rediss`, fred would insist on the machine's certificates even when we bring our own.
        let url = settings.url.expose_secret();
        let secure = url.get(.."rediss".len()).is_some_and(|scheme| scheme.eq_ignore_ascii_case("rediss"));
        let plain = if secure { format!("redis{}", &url["rediss".len()..]) } else { url.to_owned() };
        let config = Config::from_url(&plain).map_err(|error| {
            let hint = if url.contains("-sentinel:") { " Name the primary with ?sentinelServiceName=NAME" } else { "" };
            anyhow!("redis.url: {}{hint}", error.details())
        })?;
        ensure!(
            config.username.is_none() || config.password.is_some(),
            "redis.url has a user but no password; a password alone is written redis://:password@host"
        );
        let servers = config.server.hosts();
        let hosts = servers.iter().map(|server| &*server.host);
        let trust_store = secure.then(|| TrustStore::load(settings.ca_file.as_deref(), hosts)).transpose()?;

        let dialer = Self { config, trust_store, runtime: Handle::current() };
        let deployment = match dialer.config.server.clone() {
            ServerConfig::Centralized { server } => Deployment::Single(server),
            ServerConfig::Clustered { hosts, .. } => Deployment::Cluster { seeds: hosts },
            ServerConfig::Sentinel { hosts, service_name, username, password } => {
                let config = Config { username, password, database: None, ..dialer.config.clone() };
                let to_sentinels = Self { config, ..dialer.clone() };
                let sentinels = hosts.iter().map(|host| to_sentinels.link(host)).collect();
                Deployment::Sentinel { sentinels, service: service_name }
            }
        };
        Ok((dialer, deployment))
    }

    pub fn link(&self, server: &Server) -> Link {
        // A URL puts an IPv6 address in brackets, and the resolver takes it without.
        let host = server.host.trim_matches(['[', ']']);
        let tls = self.trust_store.as_ref().map(|trust_store| trust_store.create_connector(host).into());
        let sni_name = self.trust_store.as_ref().and_then(|trust_store| trust_store.get_sni_name(host));
        let only = ServerConfig::Centralized { server: Server::new_with_tls(host, server.port, sni_name) };
        Link::new(server.clone(), Config { server: only, tls, ..self.config.clone() }, self.runtime.clone())
    }
}
