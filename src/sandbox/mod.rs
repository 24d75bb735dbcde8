//! Private Redis and MySQL servers and replicas on loopback, for the demo, the tests and the benchmarks.
//!
//! Every process and file is gone when its value is dropped, or when this process dies, however it dies. Nothing here
//! is tied to one async runtime, so tests that each have their own can share a server.

mod cluster;
mod install;
mod mysql;
mod port;
mod process;
mod redis;
mod replica;
mod resp;
mod scratch;
mod sentinel;
mod servers;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

pub use cluster::Cluster;
pub use mysql::{Mysql, MysqlOptions};
pub use nix::sys::signal::Signal;
pub use port::Port;
pub use process::Process;
pub use redis::{Redis, RedisOptions, Snapshot};
pub use replica::{Replica, Settings};
pub use scratch::Scratch;
pub use sentinel::Sentinel;
pub use servers::{Program, Servers};

/// The PEM files with which a server speaks TLS.
#[derive(Clone, Debug)]
pub struct Tls {
    pub ca_file: PathBuf,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

/// The bound on every wait. It is long because a machine that is also compiling starts MySQL slowly.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

/// Asks until there is an answer. An error ends the wait at once.
async fn until<T, F>(what: &str, mut ask: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = ask().await? {
            return Ok(answer);
        }
        if Instant::now() > deadline {
            bail!("waited {} s for {what}", PATIENCE.as_secs());
        }
        tokio::time::sleep(POLL).await;
    }
}
