//! A shop's webhook endpoint on loopback, which records what it is sent and answers as the test says.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::*;

pub const WEBHOOK_SECRET: &str = "whsec_dGhlIHRlc3RzJyBmaXJzdCB3ZWJob29rIHNlY3JldA==";

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Status(u16),
    /// A status, and the value of `Retry-After`.
    RetryAfter(u16, String),
    Redirect(String),
    Hang,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub event: Value,
    pub answer: Answer,
}

struct State {
    rule: Box<dyn Fn(&Value) -> Answer + Send>,
    deliveries: Vec<Delivery>,
}

pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

impl Receiver {
    /// It accepts everything until told otherwise.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hooks?token=url-secret", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { rule: Box::new(|_| Answer::Status(204)), deliveries: Vec::new() }));
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(BufReader::new(stream), shared.clone()));
            }
        });
        Self { url, state, _task: AbortOnDropHandle::new(task) }
    }

    /// This receiver's table in a settings file. Further keys may follow it.
    pub fn table(&self, name: &str) -> String {
        format!("[[webhooks]]\nname = '{name}'\nurl = '{}'\nsecret = '{WEBHOOK_SECRET}'\n", self.url)
    }

    pub fn answer(&self, rule: impl Fn(&Value) -> Answer + Send + 'static) {
        self.state.lock().rule = Box::new(rule);
    }

    pub fn deliveries(&self) -> Vec<Delivery> {
        self.state.lock().deliveries.clone()
    }

    /// The sequence numbers of the sale's events that were answered 204.
    pub fn accepted(&self, sale: &str) -> BTreeSet<u64> {
        let state = self.state.lock();
        let accepted = state.deliveries.iter().filter(|sent| sent.answer == Answer::Status(204));
        accepted
            .filter(|sent| sent.event["sale"] == sale)
            .map(|sent| sent.event["sequence"].as_u64().unwrap())
            .collect()
    }

    pub async fn awaits(&self, sale: &str, sequences: impl IntoIterator<Item = u64>) {
        let expected = BTreeSet::from_iter(sequences);
        eventually(&format!("{} events of {sale}", expected.len()), async || self.accepted(sale) == expected).await;
    }
}

async fn serve(mut stream: BufReader<TcpStream>, state: Arc<Mutex<State>>) -> Option<()> {
    loop {
        let (mut head, mut headers) = (String::new(), HeaderMap::new());
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
        }
        for (name, value) in head.lines().skip(1).filter_map(|line| line.split_once(": ")) {
            headers.insert(HeaderName::try_from(name).unwrap(), value.parse().unwrap());
        }
        let mut body =
            vec![0; headers.get("content-length").map_or(0, |length| length.to_str().unwrap().parse().unwrap())];
        stream.read_exact(&mut body).await.ok()?;
        let event = serde_json::from_slice(&body).unwrap_or_default();
        let answer = (state.lock().rule)(&event);
        state.lock().deliveries.push(Delivery { headers, body, event, answer: answer.clone() });
        let status = match answer {
            Answer::Status(status) => format!("{status} Status"),
            Answer::RetryAfter(status, value) => format!("{status} Status\r\nRetry-After: {value}"),
            Answer::Redirect(to) => format!("307 Elsewhere\r\nLocation: {to}"),
            Answer::Hang => std::future::pending().await,
        };
        stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").as_bytes()).await.ok()?;
    }
}
