//! Sends finished spans to an OpenTelemetry collector, as OTLP over HTTP in JSON. A slow or absent collector costs
//! spans, never a request: the queue is bounded and nothing waits for it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::traceparent::Place;
use super::{Health, metrics};

const QUEUE: usize = 2048;
const PERIOD: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(2);
const PATH: &str = "/v1/traces";

/// The numbers are OTLP's.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Internal = 1,
    Server = 2,
}

pub(super) struct Span {
    pub name: String,
    pub kind: Kind,
    pub place: Place,
    pub elapsed: Duration,
    /// Strings and whole numbers.
    pub attributes: Vec<(&'static str, Value)>,
    pub error: Option<String>,
}

/// Where spans are handed in.
pub(super) struct Queue(mpsc::Sender<(Span, SystemTime)>);

impl Queue {
    /// The span is taken to end now.
    pub fn push(&self, span: Span) {
        if self.0.try_send((span, SystemTime::now())).is_err() {
            metrics().bounds_passed.with("spans").inc();
        }
    }
}

/// The task that empties a [`Queue`].
pub struct Exporter {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Exporter {
    pub(super) fn start(collector: &Url) -> anyhow::Result<(Queue, Self)> {
        let mut url = collector.clone();
        url.set_path(&format!("{}{PATH}", collector.path().trim_end_matches('/').trim_end_matches(PATH)));
        let client = crate::config::client_for(&url).timeout(TIMEOUT).build().context("telemetry.otlp_url")?;
        let (sender, mut spans) = mpsc::channel(QUEUE);
        let (stop, health) = (CancellationToken::new(), Health::new("otlp"));
        let stopping = stop.clone();
        let task = tokio::spawn(async move {
            let mut last_round = false;
            while !last_round {
                last_round = tokio::time::timeout(PERIOD, stopping.cancelled()).await.is_ok();
                let batch: Vec<_> = std::iter::from_fn(|| spans.try_recv().ok()).take(QUEUE).map(encode).collect();
                if batch.is_empty() {
                    continue;
                }
                let sent = client.post(url.clone()).json(&envelope(batch)).send().await;
                match sent.and_then(reqwest::Response::error_for_status) {
                    Ok(_) => health.ok(),
                    // The URL may hold a password or a key.
                    Err(error) => health.failed(format_args!("{:#}", anyhow::Error::from(error.without_url()))),
                }
            }
        });
        Ok((Queue(sender), Self { stop, task }))
    }

    /// Sends what is still queued, within a few seconds.
    pub async fn finish(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}

fn envelope(spans: Vec<Value>) -> Value {
    let service = [("service.name", json!("doorbuster")), ("service.version", json!(env!("CARGO_PKG_VERSION")))];
    json!({"resourceSpans": [{
        "resource": {"attributes": attributes(service)},
        "scopeSpans": [{"scope": {"name": "doorbuster"}, "spans": spans}],
    }]})
}

/// OTLP's JSON has ids in hexadecimal and 64-bit numbers as strings.
fn encode((span, end): (Span, SystemTime)) -> Value {
    let end = end.duration_since(UNIX_EPOCH).unwrap_or_default();
    json!({
        "traceId": span.place.trace.to_string(),
        "spanId": span.place.span.to_string(),
        "parentSpanId": span.place.parent.map(|parent| parent.to_string()).unwrap_or_default(),
        "name": span.name,
        "kind": span.kind as u8,
        "startTimeUnixNano": end.saturating_sub(span.elapsed).as_nanos().to_string(),
        "endTimeUnixNano": end.as_nanos().to_string(),
        "attributes": attributes(span.attributes),
        "status": span.error.map_or(json!({}), |message| json!({"code": 2, "message": message})),
    })
}

fn attributes(pairs: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    let typed = |value| match value {
        Value::Number(number) => json!({"intValue": number.to_string()}),
        text => json!({"stringValue": text}),
    };
    pairs.into_iter().map(|(key, value)| json!({"key": key, "value": typed(value)})).collect()
}
