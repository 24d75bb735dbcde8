//! Spans for slow and failed requests and for keeper steps, to the log and to a collector. A request's span is made
//! after the fact, so one that goes well costs a comparison, and an outage cannot flood the log.

use std::fmt::Display;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use tracing::Instrument;

use super::otlp::{Exporter, Kind, Queue, Span};
use super::traceparent::Place;
use crate::config::Settings;

const REQUESTS_A_SECOND: u32 = 10;

static TRACER: OnceLock<Tracer> = OnceLock::new();

struct Tracer {
    slow: Duration,
    queue: Option<Queue>,
    allowance: Mutex<Allowance>,
}

/// Starts tracing. Until then, no request has a span and nothing is exported.
pub fn start_tracing(settings: &Settings) -> anyhow::Result<Option<Exporter>> {
    let (queue, exporter) = settings.telemetry.otlp_url.as_ref().map(Exporter::start).transpose()?.unzip();
    let tracer = Tracer { slow: settings.log.slow, queue, allowance: Mutex::new(Allowance::new(Instant::now())) };
    TRACER.set(tracer).ok().ok_or_else(|| anyhow::anyhow!("tracing is already set up"))?;
    Ok(exporter)
}

/// A request that has been answered.
pub struct Request<'a> {
    pub method: &'a str,
    /// The route's pattern. A path or a query could hold a buyer's id or a ticket.
    pub route: &'a str,
    pub sale: Option<&'a str>,
    /// The caller's own id for the request.
    pub id: Option<&'a str>,
    pub traceparent: Option<&'a [u8]>,
    /// What the caller was told went wrong.
    pub detail: Option<String>,
}

/// The right to record one request.
pub struct RequestSpan {
    tracer: &'static Tracer,
    status: u16,
    elapsed: Duration,
    skipped: u64,
}

impl RequestSpan {
    /// Nothing, unless the request failed or was slow, and this second's spans are not used up.
    #[inline]
    pub fn if_notable(status: u16, elapsed: Duration) -> Option<Self> {
        let tracer = TRACER.get().filter(|tracer| status >= 500 || elapsed >= tracer.slow)?;
        let skipped = tracer.allowance.lock().take(Instant::now())?;
        Some(Self { tracer, status, elapsed, skipped })
    }

    /// Returns the request's id: the caller's own, or else the span's.
    pub fn record(self, request: Request) -> String {
        let Self { tracer, status, elapsed, skipped } = self;
        let Request { method, route, sale, id, traceparent, detail } = request;
        let place = Place::under(traceparent);
        let id = id.map_or_else(|| place.span.to_string(), str::to_owned);
        let failed = status >= 500;
        tracing::warn!(
            request_id = id,
            trace_id = %place.trace,
            method,
            route,
            sale,
            status,
            elapsed_ms = elapsed.as_millis() as u64,
            detail,
            skipped,
            "{}",
            if failed { "failed request" } else { "slow request" }
        );
        if let Some(queue) = &tracer.queue {
            let mut attributes = vec![
                ("http.request.method", json!(method)),
                ("http.route", json!(route)),
                ("http.response.status_code", json!(status)),
                ("doorbuster.request_id", json!(id)),
            ];
            attributes.extend(sale.map(|sale| ("doorbuster.sale", json!(sale))));
            let error = failed.then(|| detail.unwrap_or_default());
            queue.push(Span {
                name: format!("{method} {route}"),
                kind: Kind::Server,
                place,
                elapsed,
                attributes,
                error,
            });
        }
        id
    }
}

/// Runs one step of a sale's keeper in a span, so that whatever it logs names the step and the sale.
pub fn keeper_step<T, E: Display>(
    step: &'static str,
    sale: &str,
    work: impl Future<Output = Result<T, E>>,
) -> impl Future<Output = Result<T, E>> {
    // Boxed before the async block, which would otherwise hold a step's large future twice.
    let work = Box::pin(work).instrument(tracing::info_span!("keeper", step, sale));
    async move {
        let start = Instant::now();
        let result = work.await;
        record_step(step, sale, start.elapsed(), result.as_ref().err().map(E::to_string));
        result
    }
}

fn record_step(step: &'static str, sale: &str, elapsed: Duration, error: Option<String>) {
    let Some(tracer) = TRACER.get() else { return };
    let place = Place::under(None);
    let elapsed_ms = elapsed.as_millis() as u64;
    // A failure is left to the store that failed, which logs its outage once.
    if error.is_none() && elapsed >= tracer.slow {
        tracing::warn!(step, sale, elapsed_ms, trace_id = %place.trace, "slow keeper step");
    } else {
        tracing::debug!(step, sale, elapsed_ms, error, "keeper step");
    }
    if let Some(queue) = &tracer.queue {
        let attributes = vec![("doorbuster.sale", json!(sale))];
        queue.push(Span { name: format!("keeper {step}"), kind: Kind::Internal, place, elapsed, attributes, error });
    }
}

/// How many more requests may be recorded in this second.
struct Allowance {
    since: Instant,
    left: u32,
    skipped: u64,
}

impl Allowance {
    fn new(now: Instant) -> Self {
        Self { since: now, left: REQUESTS_A_SECOND, skipped: 0 }
    }

    /// If there is one left: how many requests were turned down since the last.
    fn take(&mut self, now: Instant) -> Option<u64> {
        if now.duration_since(self.since) >= Duration::from_secs(1) {
            (self.since, self.left) = (now, REQUESTS_A_SECOND);
        }
        if self.left == 0 {
            self.skipped += 1;
            return None;
        }
        self.left -= 1;
        Some(std::mem::take(&mut self.skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_to_ten_a_second_and_the_next_span_says_how_many_were_left_out() {
        let start = Instant::now();
        let mut allowance = Allowance::new(start);
        assert_eq!((0..1000).filter_map(|_| allowance.take(start)).collect::<Vec<_>>(), [0; 10]);
        assert_eq!(allowance.take(start + Duration::from_millis(999)), None);
        assert_eq!(allowance.take(start + Duration::from_secs(1)), Some(991));
        assert_eq!(allowance.take(start + Duration::from_secs(1)), Some(0));
    }
}
