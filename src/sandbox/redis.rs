//! One private Redis or Valkey server, with the settings that the project recommends.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use url::Url;

use super::resp::Connection;
use super::{Port, Process, Scratch, Servers, Tls};

const RECOMMENDED: &str = include_str!("../../config/redis.conf");
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct RedisOptions {
    /// Lines of redis.conf, which override the recommended ones. `user …` lines make ACL users.
    pub config: Vec<String>,
    /// The default user's password.
    pub password: Option<String>,
    pub tls: Option<Tls>,
}

impl RedisOptions {
    pub(super) fn with(&self, lines: impl IntoIterator<Item = String>) -> Self {
        Self { config: lines.into_iter().chain(self.config.iter().cloned()).collect(), ..self.clone() }
    }

    /// The value of `redis.url` for a topology: `suffix` is empty, `-cluster` or `-sentinel`.
    pub(super) fn url<'a>(&self, suffix: &str, servers: impl IntoIterator<Item = &'a Redis>) -> Url {
        let scheme = if self.tls.is_some() { "rediss" } else { "redis" };
        let mut addresses = servers.into_iter().map(|server| format!("127.0.0.1:{}", server.port()));
        let first = addresses.next().expect("a topology has a server");
        let mut url = Url::parse(&format!("{scheme}{suffix}://{first}")).expect("a loopback URL");
        url.set_password(self.password.as_deref()).expect("the URL has a host");
        for address in addresses {
            url.query_pairs_mut().append_pair("node", &address);
        }
        url
    }
}

/// A server's data at one moment.
#[derive(Clone)]
pub struct Snapshot(Vec<u8>);

#[derive(Debug)]
pub struct Redis {
    // Fields drop in order: the process goes before its ports and files.
    process: Process,
    /// Always without TLS, for `command`.
    plain_port: Port,
    tls_port: Option<Port>,
    options: RedisOptions,
    scratch: Scratch,
}

impl Redis {
    pub async fn start(servers: &Servers) -> Result<Self> {
        Self::start_with(servers, RedisOptions::default()).await
    }

    pub async fn start_with(servers: &Servers, options: RedisOptions) -> Result<Self> {
        Self::launch(servers, RECOMMENDED, &[], options).await
    }

    pub(super) async fn launch(servers: &Servers, base: &str, flags: &[&str], options: RedisOptions) -> Result<Self> {
        let (scratch, plain_port) = (Scratch::new()?, Port::claim()?);
        let mut lines = vec![base.to_owned(), "bind 127.0.0.1".into(), format!("port {}", plain_port.number())];
        if let Some(password) = &options.password {
            lines.extend([format!("requirepass {password:?}"), format!("masterauth {password:?}")]);
        }
        let mut tls_port = None;
        if let Some(tls) = &options.tls {
            lines.extend([
                format!("tls-port {}", tls_port.insert(Port::claim()?).number()),
                format!("tls-ca-cert-file {:?}", tls.ca_file),
                format!("tls-cert-file {:?}", tls.cert_file),
                format!("tls-key-file {:?}", tls.key_file),
                "tls-auth-clients no\ntls-replication yes\ntls-cluster yes".into(),
            ]);
        }
        lines.extend(options.config.iter().cloned());

        let mut command = servers.redis.create_command();
        // Redis refuses to start under a locale that is named but not installed.
        command.env("LC_ALL", "C").current_dir(scratch.path());
        command.arg(scratch.write("redis.conf", lines.join("\n") + "\n")?).args(flags);
        let process = Process::spawn(command, scratch.path().join("log"))?;
        let redis = Self { process, plain_port, tls_port, options, scratch };
        redis.await_ready().await?;
        Ok(redis)
    }

    async fn await_ready(&self) -> Result<()> {
        self.process.await_ready(|| async { self.command(&["PING"]).await.is_ok() }).await
    }

    /// The value for `redis.url`.
    pub fn url(&self) -> String {
        self.options.url("", [self]).into()
    }

    /// The port in the URL, which speaks TLS if the options ask for it.
    pub fn port(&self) -> u16 {
        self.tls_port.as_ref().unwrap_or(&self.plain_port).number()
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Runs one command on a new connection. Bytes that are not UTF-8 come back as U+FFFD; an error reply is `Err`.
    pub async fn command(&self, words: &[&str]) -> Result<Value> {
        let call = async {
            let mut connection = Connection::open(self.plain_port.address()).await?;
            if let Some(password) = &self.options.password {
                connection.call(&["AUTH", password]).await?;
            }
            connection.call(words).await
        };
        tokio::time::timeout(COMMAND_TIMEOUT, call).await.context("Redis did not answer")?
    }

    /// One field of `INFO`.
    pub async fn info(&self, field: &str) -> Result<String> {
        let info = self.command(&["INFO", "everything"]).await?;
        let mut lines = info.as_str().unwrap_or_default().lines();
        let value = lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(value.with_context(|| format!("INFO has no field {field}"))?.to_owned())
    }

    /// Whether this is a replica that has caught up with a primary that it can reach.
    pub async fn is_following(&self) -> bool {
        self.info("master_link_status").await.is_ok_and(|status| status == "up")
    }

    /// Kills the server if it runs, and starts it on the same port with what its log holds.
    pub async fn restart(&self) -> Result<()> {
        self.process.respawn()?;
        self.await_ready().await
    }

    pub async fn restart_empty(&self) -> Result<()> {
        self.kill_and_wipe()?;
        self.restart().await
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.command(&["SAVE"]).await?;
        Ok(Snapshot(fs::read(self.file("dump.rdb"))?))
    }

    /// Restarts as if restored from a backup.
    pub async fn restart_from(&self, snapshot: &Snapshot) -> Result<()> {
        self.kill_and_wipe()?;
        // With the log on, Redis ignores dump.rdb, but adopts a one-file log, which may consist of a snapshot.
        self.scratch.write("appendonly.aof", &snapshot.0)?;
        self.restart().await
    }

    fn kill_and_wipe(&self) -> Result<()> {
        self.process.kill();
        for removed in [fs::remove_dir_all(self.file("appendonlydir")), fs::remove_file(self.file("dump.rdb"))] {
            removed.or_else(|error| if error.kind() == std::io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }
}
