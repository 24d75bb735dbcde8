//! A TCP proxy on loopback that stages a network's faults between a replica and a store.

use std::net::Ipv4Addr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::*;

/// The needle for a transaction that writes. The bare word is also in what a new connection sends.
pub const COMMIT: &[u8] = b";COMMIT;";

/// How much of a connection's opening is kept for the `_matching` methods.
const OPENING: usize = 16 * 1024;

pub struct Proxy {
    port: u16,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    target: u16,
    refusing: bool,
    silent: bool,
    delay: Duration,
    traps: Vec<Trap>,
    links: Vec<Arc<Link>>,
    accepted: usize,
}

/// One client's connection.
struct Link {
    opening: Mutex<Vec<u8>>,
    silent: watch::Sender<bool>,
    cut: CancellationToken,
    /// Set by a request, and sprung by the next reply.
    trap: Mutex<Option<Trap>>,
}

/// Waits for one request that contains some bytes.
#[derive(Clone)]
pub struct Trap {
    needle: Vec<u8>,
    loses: bool,
    sprung: CancellationToken,
    released: CancellationToken,
}

impl Trap {
    /// Waits until the server has begun to answer the request.
    pub async fn sprung(&self) {
        let sprung = tokio::time::timeout(PATIENCE, self.sprung.cancelled()).await;
        sprung.unwrap_or_else(|_| panic!("no request contained {}", self.needle.escape_ascii()));
    }

    pub fn is_sprung(&self) -> bool {
        self.sprung.is_cancelled()
    }

    /// Lets a held reply, and all behind it, go on.
    pub fn release(&self) {
        self.released.cancel();
    }
}

impl Proxy {
    pub async fn to(target: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(Mutex::new(State { target, ..State::default() }));
        let task = tokio::spawn(accept(listener, Arc::clone(&state)));
        Self { port, state, _task: AbortOnDropHandle::new(task) }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn redis_url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// How many connections have been made, refused ones included.
    pub fn accepted(&self) -> usize {
        self.state.lock().accepted
    }

    /// Closes every connection. New ones work.
    pub fn cut(&self) {
        self.cut_matching(b"");
    }

    /// Closes the connections that began by sending these bytes, and says how many there were.
    pub fn cut_matching(&self, needle: impl AsRef<[u8]>) -> usize {
        self.each_matching(needle.as_ref(), |link| link.cut.cancel())
    }

    /// Closes every connection. New ones go to another server.
    pub fn redirect(&self, target: u16) {
        self.redirect_new_connections(target);
        self.cut();
    }

    /// Open connections stay with their server, as after a DNS change.
    pub fn redirect_new_connections(&self, target: u16) {
        self.state.lock().target = target;
    }

    /// Closes every connection, and each new one, until `heal`.
    pub fn refuse(&self) {
        self.state.lock().refusing = true;
        self.cut();
    }

    /// Every connection, new ones too, stays open and carries nothing until `heal`, when what was sent arrives.
    pub fn silence(&self) {
        self.state.lock().silent = true;
        self.silence_matching(b"");
    }

    /// The same for the connections that began by sending these bytes. New ones work.
    pub fn silence_matching(&self, needle: impl AsRef<[u8]>) -> usize {
        self.each_matching(needle.as_ref(), |link| _ = link.silent.send_replace(true))
    }

    /// Every reply arrives this much later, until `heal`.
    pub fn delay(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    pub fn heal(&self) {
        let mut state = self.state.lock();
        (state.refusing, state.silent, state.delay) = (false, false, Duration::ZERO);
        for link in &state.links {
            link.silent.send_replace(false);
        }
    }

    /// The next request with these bytes reaches the server; the connection closes in place of the reply.
    pub fn lose_reply(&self, needle: impl AsRef<[u8]>) -> Trap {
        self.set_trap(needle.as_ref(), true)
    }

    /// The next request with these bytes reaches the server; the reply waits for `Trap::release`.
    pub fn hold_reply(&self, needle: impl AsRef<[u8]>) -> Trap {
        self.set_trap(needle.as_ref(), false)
    }

    fn set_trap(&self, needle: &[u8], loses: bool) -> Trap {
        let trap = Trap { needle: needle.to_vec(), loses, sprung: Default::default(), released: Default::default() };
        self.state.lock().traps.push(trap.clone());
        trap
    }

    fn each_matching(&self, needle: &[u8], act: impl Fn(&Link)) -> usize {
        let state = self.state.lock();
        state.links.iter().filter(|link| contains(&link.opening.lock(), needle)).inspect(|link| act(link)).count()
    }
}

fn contains(bytes: &[u8], needle: &[u8]) -> bool {
    needle.is_empty() || bytes.windows(needle.len()).any(|window| window == needle)
}

async fn accept(listener: TcpListener, shared: Arc<Mutex<State>>) {
    let mut tasks = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.unwrap();
        while tasks.try_join_next().is_some() {}
        let mut state = shared.lock();
        state.accepted += 1;
        if state.refusing {
            continue;
        }
        let silent = watch::Sender::new(state.silent);
        let link =
            Arc::new(Link { opening: Mutex::default(), silent, cut: Default::default(), trap: Mutex::default() });
        state.links.push(link.clone());
        let (shared, target) = (shared.clone(), state.target);
        tasks.spawn(async move {
            link.cut.run_until_cancelled(link.carry(client, target, &shared)).await;
            shared.lock().links.retain(|other| !Arc::ptr_eq(other, &link));
        });
    }
}

impl Link {
    async fn carry(&self, mut client: TcpStream, target: u16, state: &Mutex<State>) -> std::io::Result<()> {
        let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, mut to_client), (from_server, to_server)) = (client.split(), server.split());
        // Reading runs ahead of writing, so that a delay is latency and not a limit on throughput.
        let (replies, mut due) = mpsc::channel::<(Instant, Vec<u8>)>(1024);
        let deliver = async {
            while let Some((at, bytes)) = due.recv().await {
                if at > Instant::now() {
                    tokio::time::sleep_until(at).await;
                }
                self.audible().await;
                to_client.write_all(&bytes).await?;
            }
            self.audible().await;
            Ok(())
        };
        tokio::select! {
            ended = self.carry_requests(from_client, to_server, state) => ended,
            (_, ended) = async { tokio::join!(self.read_replies(from_server, replies, state), deliver) } => ended,
        }
    }

    async fn carry_requests(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        state: &Mutex<State>,
    ) -> std::io::Result<()> {
        loop {
            let bytes = read(&mut from).await;
            self.audible().await;
            let Some(bytes) = bytes else { return Ok(()) };
            if self.opening.lock().len() < OPENING {
                self.opening.lock().extend(&bytes);
            }
            let trap = state.lock().traps.extract_if(.., |trap| contains(&bytes, &trap.needle)).next();
            if trap.is_some() {
                *self.trap.lock() = trap;
            }
            to.write_all(&bytes).await?;
        }
    }

    async fn read_replies(&self, mut from: ReadHalf<'_>, to: mpsc::Sender<(Instant, Vec<u8>)>, state: &Mutex<State>) {
        while let Some(bytes) = read(&mut from).await {
            let trap = self.trap.lock().take();
            if let Some(trap) = trap {
                trap.sprung.cancel();
                if trap.loses {
                    return;
                }
                trap.released.cancelled().await;
            }
            let at = Instant::now() + state.lock().delay;
            if to.send((at, bytes)).await.is_err() {
                return;
            }
        }
    }

    async fn audible(&self) {
        let _ = self.silent.subscribe().wait_for(|silent| !silent).await;
    }
}

async fn read(from: &mut ReadHalf<'_>) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(64 * 1024);
    from.read_buf(&mut bytes).await.ok().filter(|&length| length > 0).map(|_| bytes)
}
