//! Opens every connection to MySQL, and never abandons a handshake.
//!
//! MySQL blocks a host after `max_connect_errors` consecutive interrupted handshakes, until an operator flushes its
//! host cache. A frozen server's kernel still accepts connections, so each one closed on a timeout would count.

use std::{sync::Arc, time::Duration};

use mysql_async::{Conn, DriverError, Error, Opts, ServerError};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::Notify,
    time::{Instant, timeout},
};

const MAX_PARALLEL_ATTEMPTS: usize = 8;
/// While an attempt older than this is pending, the server counts as unreachable.
const SLOW_ATTEMPT: Duration = Duration::from_secs(1);
const MIN_STALL_TIMEOUT: Duration = Duration::from_secs(5);
const STALL_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The codes that MySQL's own client library gives to these failures.
const CR_SSL_CONNECTION_ERROR: u16 = 2026;
const CR_AUTH_PLUGIN_CANNOT_LOAD: u16 = 2059;

pub struct Connector {
    options: Opts,
    /// The main runtime, which outlasts the HTTP workers, owns the sockets.
    runtime: Handle,
    attempts: Mutex<Attempts>,
    attempt_finished: Notify,
}

impl Connector {
    pub fn new(options: Opts) -> Arc<Self> {
        Arc::new(Self {
            options,
            runtime: Handle::current(),
            attempts: Mutex::default(),
            attempt_finished: Notify::new(),
        })
    }

    /// Has no timeout of its own. If the caller cancels, the attempt still completes and then disconnects cleanly.
    pub async fn connect(self: &Arc<Self>) -> Result<Conn, Error> {
        let started_at = loop {
            let attempt_finished = self.attempt_finished.notified();
            if let Some(started_at) = self.attempts.lock().try_start() {
                break started_at;
            }
            let _ = timeout(STALL_POLL_INTERVAL, attempt_finished).await;
        };
        let connector = self.clone();
        let attempt = self.runtime.spawn(async move {
            let result = connector.open_connection().await;
            connector.attempts.lock().finish(started_at, result.is_ok());
            connector.attempt_finished.notify_waiters();
            result
        });
        attempt.await.map_err(std::io::Error::other)?
    }

    async fn open_connection(&self) -> Result<Conn, Error> {
        // A separate task, because the driver panics on MariaDB's `parsec` plugin, which is not compiled in.
        match self.runtime.spawn(Conn::new(self.options.clone())).await {
            Ok(result) => result.map_err(explain_error),
            Err(error) if error.is_panic() && error.to_string().contains("parsec") => Err(build_plugin_error("parsec")),
            Err(error) => Err(std::io::Error::other(error).into()),
        }
    }
}

#[derive(Default)]
struct Attempts {
    /// Start times, oldest first.
    pending: Vec<Instant>,
    last_succeeded: bool,
}

impl Attempts {
    /// Registers an attempt and returns its start time, unless the caller must wait for a pending one.
    fn try_start(&mut self) -> Option<Instant> {
        if let (Some(oldest), Some(newest)) = (self.pending.first(), self.pending.last()) {
            let is_reachable = self.last_succeeded && oldest.elapsed() < SLOW_ATTEMPT;
            // An attempt on a frozen server never ends, and only a new one can find that the address has moved. The
            // stalled one stays open; the timeout grows so that a freeze of one day leaves about 40 of them.
            let is_stalled = newest.elapsed() > MIN_STALL_TIMEOUT.max(oldest.elapsed() / 4);
            if !(is_stalled || is_reachable && self.pending.len() < MAX_PARALLEL_ATTEMPTS) {
                return None;
            }
        }
        Some(*self.pending.push_mut(Instant::now()))
    }

    /// A success also unregisters earlier attempts, which may be stalled on a server that the address has left.
    fn finish(&mut self, started_at: Instant, succeeded: bool) {
        if let Some(index) = self.pending.iter().position(|pending| *pending == started_at) {
            self.pending.drain(if succeeded { 0 } else { index }..=index);
            self.last_succeeded = succeeded;
        }
    }
}

/// Gives the cause and the remedy of a failure that no retry can fix.
fn explain_error(error: Error) -> Error {
    match error {
        Error::Driver(DriverError::UnknownAuthPlugin { name }) => build_plugin_error(&name),
        Error::Driver(DriverError::MysqlOldPasswordDisabled) => build_plugin_error("mysql_old_password"),
        Error::Driver(DriverError::CleartextPluginDisabled) => build_permanent_error(
            CR_AUTH_PLUGIN_CANNOT_LOAD,
            "the account in mysql.url uses the authentication plugin mysql_clear_password, which sends the password \
             as it is; to allow that, set mysql.tls = true and add enable_cleartext_plugin=true to mysql.url",
        ),
        // The driver parses the certificate to check the handshake's signature in every mode, and accepts only v3.
        Error::Io(error) if error.to_string().contains("UnsupportedCertVersion") => build_permanent_error(
            CR_SSL_CONNECTION_ERROR,
            "the server's TLS certificate is X.509 v1, and every mysql.tls mode needs v3; reissue it with an \
             extension such as subjectAltName, which makes it v3",
        ),
        error => error,
    }
}

fn build_plugin_error(plugin: &str) -> Error {
    let message = format!(
        "the account in mysql.url uses the unsupported authentication plugin {plugin}; change it with ALTER USER to \
         caching_sha2_password, mysql_native_password or ed25519"
    );
    build_permanent_error(CR_AUTH_PLUGIN_CANNOT_LOAD, &message)
}

/// Has the form of a rejected login, so that it fails the start instead of being retried.
fn build_permanent_error(code: u16, message: &str) -> Error {
    Error::Server(ServerError { code, message: message.into(), state: "HY000".into() })
}
