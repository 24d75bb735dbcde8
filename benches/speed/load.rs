//! The load generator: one thread that writes prepared requests to raw sockets and notes each answer's status and
//! time. It shares the cores with what it measures, so a request costs it one write, one read and no allocation.

use std::{
    collections::BTreeMap,
    io::{ErrorKind, Read, Write},
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use mio::{Events, Interest, Poll, Token, net::TcpStream};

/// The status of a request whose connection closed before it was answered.
pub const DROPPED: u16 = 0;
/// The requests that go before a timed round, unmeasured, to fill pools and caches.
pub const WARM_UP: usize = 2048;
const STALL: Duration = Duration::from_secs(60);

/// Times count from the start of the run.
#[derive(Clone, Copy)]
pub struct Answer {
    pub status: u16,
    pub sent: Duration,
    pub received: Duration,
}

#[derive(Default)]
pub struct Outcome {
    pub answers: Vec<Answer>,
    /// The first body of each status, to explain a surprise.
    pub examples: BTreeMap<u16, String>,
    /// In the order of the requests, if the generator was told to keep them.
    pub bodies: BTreeMap<usize, Vec<u8>>,
}

impl Outcome {
    pub fn count(&self, statuses: &[u16]) -> usize {
        self.answers.iter().filter(|answer| statuses.contains(&answer.status)).count()
    }

    pub fn elapsed(&self) -> Duration {
        self.answers.last().map_or(Duration::ZERO, |answer| answer.received)
    }

    pub fn latency(&self, quantile: f64) -> Duration {
        self::quantile(self.answers.iter().map(|answer| answer.received - answer.sent).collect(), quantile)
    }

    /// Fails if any answer has another status.
    pub fn only(self, statuses: &[u16]) -> Result<Self> {
        let others = self.answers.len() - self.count(statuses);
        let examples: Vec<_> = self.examples.iter().filter(|(status, _)| !statuses.contains(status)).collect();
        ensure!(others == 0, "{others} answers were not {statuses:?}, such as {examples:?}");
        Ok(self)
    }
}

pub fn quantile(mut times: Vec<Duration>, quantile: f64) -> Duration {
    times.sort_unstable();
    let rank = (times.len() as f64 * quantile).ceil() as usize;
    times.get(rank.saturating_sub(1)).copied().unwrap_or_default()
}

struct Connection {
    target: SocketAddr,
    stream: TcpStream,
    /// The start of an answer that came in several reads.
    partial: Vec<u8>,
    /// The number of the request in flight, and when it was due.
    waiting: Option<(usize, Duration)>,
}

pub struct Generator {
    poll: Poll,
    connections: Vec<Connection>,
    pub connection_per_request: bool,
    pub keep_bodies: bool,
}

impl Generator {
    /// Opens the connections, spread evenly over the targets.
    pub fn connect(targets: &[SocketAddr], connections: usize) -> Result<Self> {
        let poll = Poll::new()?;
        let connections = (0..connections).zip(targets.iter().cycle()).map(|(slot, &target)| {
            Ok(Connection { target, stream: open(&poll, slot, target)?, partial: Vec::new(), waiting: None })
        });
        let connections = connections.collect::<Result<_>>()?;
        Ok(Self { poll, connections, connection_per_request: false, keep_bodies: false })
    }

    /// A closed loop: each connection sends again when it is answered, until the time or the requests run out.
    pub fn flood<'a>(&mut self, requests: impl Iterator<Item = &'a [u8]>, limit: Duration) -> Result<Outcome> {
        self.run(requests, limit, None)
    }

    pub fn send_all<'a>(&mut self, requests: impl Iterator<Item = &'a [u8]>) -> Result<Outcome> {
        self.run(requests, Duration::MAX, None)
    }

    /// A fixed arrival rate. Latency counts from when a request was due, so a stall cannot hide behind a late send.
    pub fn pace<'a>(&mut self, requests: impl Iterator<Item = &'a [u8]>, per_s: f64) -> Result<Outcome> {
        self.run(requests, Duration::MAX, Some(Duration::from_secs_f64(1.0 / per_s)))
    }

    fn run<'a>(
        &mut self,
        requests: impl Iterator<Item = &'a [u8]>,
        limit: Duration,
        interval: Option<Duration>,
    ) -> Result<Outcome> {
        let mut requests = requests.enumerate().peekable();
        let mut idle: Vec<usize> = (0..self.connections.len()).collect();
        let mut events = Events::with_capacity(self.connections.len().min(1024));
        let mut buffer = [0; 16 * 1024];
        let mut outcome = Outcome::default();
        let start = Instant::now();
        loop {
            let mut next_due = None;
            while let (Some(&slot), Some(&(number, request))) = (idle.last(), requests.peek()) {
                let now = start.elapsed();
                let due = interval.map_or(now, |interval| interval * number as u32);
                if now >= limit || due > now {
                    next_due = (now < limit).then(|| due - now);
                    break;
                }
                let connection = &mut self.connections[slot];
                connection.stream.write_all(request).context("sending a request")?;
                connection.waiting = Some((number, due));
                idle.pop();
                requests.next();
            }
            if idle.len() == self.connections.len() && next_due.is_none() {
                return Ok(outcome);
            }
            match self.poll.poll(&mut events, next_due.or(Some(STALL))) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            ensure!(!events.is_empty() || next_due.is_some(), "no answer for {STALL:?}");
            for event in &events {
                if self.receive(event.token().0, &mut buffer, start, &mut outcome)? {
                    idle.push(event.token().0);
                }
            }
        }
    }

    /// Reads what has arrived, and says whether the connection's request is over.
    fn receive(&mut self, slot: usize, buffer: &mut [u8], start: Instant, outcome: &mut Outcome) -> Result<bool> {
        let connection = &mut self.connections[slot];
        let (status, body) = loop {
            let length = match connection.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Ok(0) | Err(_) => break (DROPPED, &[][..]),
                Ok(length) => length,
            };
            if connection.partial.is_empty()
                && let Some(answer) = parse(&buffer[..length])?
            {
                break answer;
            }
            connection.partial.extend_from_slice(&buffer[..length]);
            if let Some(answer) = parse(&connection.partial)? {
                break answer;
            }
        };
        let request = connection.waiting.take();
        if let Some((number, sent)) = request {
            outcome.answers.push(Answer { status, sent, received: start.elapsed() });
            outcome.examples.entry(status).or_insert_with(|| String::from_utf8_lossy(body).into_owned());
            if self.keep_bodies {
                outcome.bodies.insert(number, body.to_vec());
            }
        }
        connection.partial.clear();
        if status == DROPPED || self.connection_per_request {
            connection.stream = open(&self.poll, slot, connection.target)?;
        }
        Ok(request.is_some())
    }
}

fn open(poll: &Poll, slot: usize, target: SocketAddr) -> Result<TcpStream> {
    let stream = std::net::TcpStream::connect_timeout(&target, STALL).with_context(|| format!("reaching {target}"))?;
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    // Closing with a reset leaves no TIME_WAIT, which would use up the one client address's ports in a second.
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
    let mut stream = TcpStream::from_std(stream);
    poll.registry().register(&mut stream, Token(slot), Interest::READABLE)?;
    Ok(stream)
}

/// The status and the body, once all of an answer is there.
fn parse(bytes: &[u8]) -> Result<Option<(u16, &[u8])>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = response.parse(bytes)? else { return Ok(None) };
    let status = response.code.context("an answer has no status")?;
    let length: usize = match response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"))
    {
        _ if status == 304 => 0,
        header => str::from_utf8(header.context("an answer has no Content-Length")?.value)?.parse()?,
    };
    Ok(bytes.get(head..head + length).map(|body| (status, body)))
}
