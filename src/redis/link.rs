//! One connection to one Redis server, made when it is needed and thrown away when it is in doubt.
//!
//! fred's own reconnecting resends commands, queues without bound and never notices a frozen server under traffic.
//! So it is off, and every call here ends within [`CALL_TIMEOUT`].

use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fred::error::ErrorKind;
use fred::prelude::{Builder, Client, ClientLike, Config, Error, EventInterface, Value};
use fred::types::{ClusterHash, CustomCommand, RespVersion, config::Server};
use futures_util::future::{BoxFuture, FutureExt, Shared};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::backoff::Backoff;

/// Short enough that a frozen Redis gives 503 within a second.
pub const CALL_TIMEOUT: Duration = Duration::from_millis(850);

/// For the socket, and again for logging in. That takes several round trips, so it outlasts the call that began it:
/// else one time-out would shut us out of a Redis that is merely slow.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Callers get the last error for this long, so that a crowd does not become a storm of connections.
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

/// The time between the starts of two attempts, while no connection gets a successful reply.
const RECONNECT_BACKOFF: RangeInclusive<Duration> = RECONNECT_PAUSE..=Duration::from_millis(500);

/// A connection to a server that rejects commands is replaced at this age, since the host name may now resolve to
/// another server. Until then it carries calls, so the first one after the server's recovery succeeds.
const MIN_REJECTED_CONNECTION_AGE: Duration = Duration::from_secs(1);

const MESSAGE_BUFFER: usize = 8192;

pub struct Connection {
    pub client: Client,
    /// Cancelled when the socket has closed or is in doubt, or its link is gone.
    closed: CancellationToken,
    /// Why it was put in doubt. Every call that is cut short gives this, since any of them may be the one logged.
    doubt: Arc<OnceLock<Error>>,
    opened: Instant,
    has_succeeded: AtomicBool,
    _task: AbortOnDropHandle<()>,
}

impl Connection {
    /// Runs commands until they end or the socket closes.
    pub async fn run<T>(&self, commands: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        match self.closed.run_until_cancelled(commands).await {
            Some(Err(error)) if error.is_canceled() => Err(self.get_close_cause()),
            Some(result) => result,
            None => Err(self.get_close_cause()),
        }
    }

    fn get_close_cause(&self) -> Error {
        self.doubt.get().cloned().unwrap_or_else(closed_error)
    }

    /// Whether `error`, from a call that began at `started`, is a reason to replace this connection.
    fn should_close(&self, error: &Error, started: Instant) -> bool {
        if is_server_state_error(error) {
            return self.opened.elapsed() >= MIN_REJECTED_CONNECTION_AGE;
        }
        // A call that spent its time waiting for the login says nothing against the new connection. If it closed it,
        // a slow Redis would never be reached again.
        spoils_connection(error) && (self.opened < started || *error.kind() != ErrorKind::Timeout)
    }
}

/// Connects, reports how that went, and carries the client's traffic until the socket fails.
async fn drive(client: Client, connected: oneshot::Sender<Result<(), Error>>, close_cause: Arc<OnceLock<Error>>) {
    let (mut errors, mut outcome) = (client.error_rx(), pin!(client.wait_for_connect()));
    // Polled once to start listening: a refusal can come before `connect` has returned.
    let _ = outcome.as_mut().now_or_never();
    let router = AbortOnDropHandle::new(client.connect());
    let _ = connected.send(outcome.await);
    tokio::select! {
        biased;
        // fred closes the socket on CLUSTERDOWN, and reports that reply only here.
        received = errors.recv() => {
            if let Ok((error, _)) = received && is_server_state_error(&error) {
                close_cause.get_or_init(|| error);
            }
        }
        _ = router => {}
    }
}

/// A server that does not know the command with which we log in repeats its arguments.
fn refusal(error: &Error) -> Error {
    let cause = error.details().split(", with args beginning with").next().unwrap_or_default();
    Error::new(error.kind().clone(), format!("cannot connect: {cause}"))
}

fn closed_error() -> Error {
    Error::new(ErrorKind::IO, "the connection closed")
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Timeout, "no answer in time")))
}

/// One attempt to connect, which any number of callers can await. A failure has its time.
type Attempt = Shared<BoxFuture<'static, Result<Arc<Connection>, (Instant, Error)>>>;

struct ReconnectState {
    attempt: Option<Attempt>,
    backoff: Backoff,
    next_attempt_at: Instant,
}

pub struct Link {
    pub server: Server,
    config: Config,
    /// Sockets live here, since it outlasts the HTTP workers that use them.
    runtime: Handle,
    state: Mutex<ReconnectState>,
    dropped: CancellationToken,
}

impl Link {
    pub fn new(server: Server, config: Config, runtime: Handle) -> Self {
        let state =
            ReconnectState { attempt: None, backoff: Backoff::new(RECONNECT_BACKOFF), next_attempt_at: Instant::now() };
        Self { server, config, runtime, state: Mutex::new(state), dropped: CancellationToken::new() }
    }

    /// Waits for the login, for a caller whose one call must not fail for it.
    pub async fn connect(&self) -> Result<(), Error> {
        within(2 * CONNECT_TIMEOUT, async { self.connection().await.map(drop).map_err(|(_, error)| error) }).await
    }

    pub async fn send(&self, command: &'static str, args: Vec<Value>) -> Result<Value, Error> {
        self.call(|client| async move { client.custom(named(command), args).await }).await
    }

    /// For a slot that this server is still importing. `ASKING` covers only the very next command.
    pub async fn send_asking(&self, command: &'static str, args: Vec<Value>) -> Result<Value, Error> {
        self.call(|client| async move {
            let pipeline = client.pipeline();
            pipeline.custom::<(), Value>(named("ASKING"), Vec::new()).await?;
            pipeline.custom::<(), _>(named(command), args).await?;
            pipeline.last().await
        })
        .await
    }

    async fn call<F>(&self, commands: impl FnOnce(Client) -> F) -> Result<Value, Error>
    where
        F: Future<Output = Result<Value, Error>>,
    {
        let (started, mut used) = (Instant::now(), None);
        let result = within(CALL_TIMEOUT, async {
            let connection = used.insert(self.connection().await.map_err(|(_, error)| error)?);
            // fred's future is 7 KB. Unboxed, each layer above would hold it twice and copy it for every call.
            connection.run(Box::pin(commands(connection.client.clone()))).await
        })
        .await;
        match (&result, used) {
            (Ok(_), Some(connection)) => connection.has_succeeded.store(true, Relaxed),
            (Err(error), Some(connection)) if connection.should_close(error, started) => {
                connection.doubt.get_or_init(|| error.clone());
                connection.closed.cancel();
            }
            _ => {}
        }
        result
    }

    /// The current attempt, or a new one if that has failed or its connection has closed, and the backoff has passed.
    fn connection(&self) -> Attempt {
        let mut state = self.state.lock();
        if let Some(attempt) = state.attempt.clone() {
            // Polled, because an attempt may have ended since its last caller gave up.
            match attempt.clone().now_or_never() {
                None => return attempt,
                Some(Ok(connection)) if !connection.closed.is_cancelled() => return attempt,
                Some(Ok(connection)) if connection.has_succeeded.load(Relaxed) => state.backoff.reset(),
                Some(Err((failed_at, _))) if failed_at.elapsed() < RECONNECT_PAUSE => return attempt,
                // A closed port costs the server nothing, and a restart should be noticed at once.
                Some(Err((_, error))) if error.details().contains("ConnectionRefused") => state.backoff.reset(),
                Some(result) if Instant::now() < state.next_attempt_at => {
                    let failure = result.and_then(|connection| Err((Instant::now(), connection.get_close_cause())));
                    return std::future::ready(failure).boxed().shared();
                }
                Some(_) => {}
            }
        }
        state.next_attempt_at = Instant::now() + state.backoff.next_delay();
        let opening = self.open(RespVersion::RESP2);
        let attempt = opening.map(|opened| opened.map(Arc::new).map_err(|error| (Instant::now(), error)));
        state.attempt.insert(attempt.boxed().shared()).clone()
    }

    /// A second connection, on which a ping works beside subscriptions.
    pub async fn subscriber(&self) -> Result<Connection, Error> {
        self.open(RespVersion::RESP3).await
    }

    /// The socket is opened by a task, which goes on between the polls of this future.
    fn open(&self, version: RespVersion) -> impl Future<Output = Result<Connection, Error>> + use<> {
        let mut builder = Builder::from_config(Config { version, ..self.config.clone() });
        builder.with_performance_config(|performance| performance.broadcast_channel_capacity = MESSAGE_BUFFER);
        builder.with_connection_config(|connection| {
            connection.tcp.nodelay = Some(true);
            connection.max_command_attempts = 1;
            connection.connection_timeout = CONNECT_TIMEOUT;
            connection.internal_command_timeout = CONNECT_TIMEOUT;
        });
        let (runtime, closed) = (self.runtime.clone(), self.dropped.child_token());
        async move {
            let (client, (connected, outcome)) = (builder.build()?, oneshot::channel());
            let doubt = Arc::new(OnceLock::new());
            let (driven, on_exit) = (drive(client.clone(), connected, doubt.clone()), closed.clone().drop_guard());
            let task = AbortOnDropHandle::new(runtime.spawn(driven.map(|()| drop(on_exit))));
            outcome.await.map_err(|_| closed_error())?.map_err(|error| refusal(&error))?;
            Ok(Connection {
                client,
                closed,
                doubt,
                opened: Instant::now(),
                has_succeeded: AtomicBool::new(false),
                _task: task,
            })
        }
    }

    /// The error with this server's address, for a log.
    pub fn blame(&self, error: &Error) -> Error {
        Error::new(error.kind().clone(), format!("{}: {}", self.server, error.details()))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

fn named(command: &'static str) -> CustomCommand {
    CustomCommand::new_static(command, ClusterHash::Random, false)
}

/// The first word of an error reply.
pub fn code(error: &Error) -> &str {
    error.details().split(' ').next().unwrap_or_default()
}

/// A reply that the same server would also give on a new connection.
fn is_server_state_error(error: &Error) -> bool {
    matches!(
        code(error),
        "NOREPLICAS" | "MISCONF" | "CLUSTERDOWN" | "LOADING" | "BUSY" | "MASTERDOWN" | "READONLY" | "NOAUTH"
    )
}

/// A full Redis, a denied command or a redirection says nothing against the connection. A demoted primary does.
pub fn spoils_connection(error: &Error) -> bool {
    !matches!(code(error), "OOM" | "NOPERM" | "ERR" | "WRONGTYPE" | "NOSCRIPT" | "MOVED" | "ASK" | "TRYAGAIN")
}
