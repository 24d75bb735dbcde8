//! Every metric of a replica, with its name and meaning. No label takes its value from a request or a sale, so the
//! number of series is fixed.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::{Metric, Registry};

use super::health::Outages;
use super::{Backlogs, Histogram, Labelled, Purchases};

/// The media type of [`Metrics::render`].
pub const METRICS_CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// This process's metrics.
#[inline]
pub fn metrics() -> &'static Metrics {
    static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);
    &METRICS
}

/// What each field counts is in its help text, in `Metrics::new`.
#[derive(Debug)]
pub struct Metrics {
    pub purchases: Purchases,
    pub purchase_latency: Histogram<Duration>,
    pub reserve_latency: Histogram<Duration>,
    pub write_latency: Histogram<Duration>,
    pub expiry_lag: Histogram<Duration>,
    pub reserve_batch: Histogram<usize>,
    pub write_batch: Histogram<usize>,
    pub command_batch: Histogram<usize>,
    pub cache_hits: Counter,
    pub cache_invalidations: Counter,
    pub cache_resets: Counter,
    pub orders_written: Counter,
    pub orders_failed: Counter,
    pub orders_expired: Counter,
    pub payments: Labelled<Counter>,
    pub rebuilds: Labelled<Counter>,
    pub webhook_deliveries: Labelled<Counter>,
    pub webhook_receivers_disabled: Gauge,
    pub worker_failures: Labelled<Counter>,
    pub bounds_passed: Labelled<Counter>,
    /// One queue for each sale that this replica keeps.
    pub backlog: Backlogs,
    /// One queue for each receiver that this replica serves.
    pub webhook_backlog: Backlogs,
    pub(super) store_outages: Labelled<Outages>,
    pub store_errors: Labelled<Counter>,
    registry: Registry,
}

impl Metrics {
    // A table: one line for each metric reads better than rustfmt's five.
    #[rustfmt::skip]
    fn new() -> Self {
        let mut all = Catalogue(Registry::with_prefix("doorbuster"));
        all.0.sub_registry_with_label(("version".into(), env!("CARGO_PKG_VERSION").into()))
            .register("build_info", "Always 1, labelled with the version that runs", ConstGauge::new(1));

        let (backlog, webhook_backlog) = (Backlogs::default(), Backlogs::default());
        all.derived("sales_kept", "Sales whose keeper is this replica", &backlog, |all| all.queues() as f64);
        all.derived("backlog_orders", "Orders of those sales that wait for MySQL", &backlog, |all| all.length() as f64);
        all.derived("backlog_age_seconds", "How long the oldest has waited", &backlog, |all| all.age().as_secs_f64());
        all.derived("webhook_backlog_events", "Events not yet delivered", &webhook_backlog, |all| all.length() as f64);
        all.derived("webhook_lag_seconds", "Age of the oldest", &webhook_backlog, |all| all.age().as_secs_f64());

        Self {
            purchases: all.plain("purchases", "Purchases answered, by outcome"),
            purchase_latency: all.plain("purchase_duration_seconds", "Time to answer a purchase"),
            reserve_latency: all.plain("reserve_duration_seconds", "Time for one call of the reserve script"),
            write_latency: all.plain("write_duration_seconds", "Time to commit one batch of orders"),
            expiry_lag: all.plain("expiry_lag_seconds", "Time from an order's deadline to its expiry"),
            reserve_batch: all.plain("reserve_batch_size", "Purchases in one call of the reserve script"),
            write_batch: all.plain("write_batch_size", "Orders in one transaction"),
            command_batch: all.plain("command_batch_size", "Payments and other changes in one transaction"),
            cache_hits: all.plain("cache_hits", "Purchases refused from the cache, without Redis"),
            cache_invalidations: all.plain("cache_invalidations", "Messages that cleared a sold-out flag"),
            cache_resets: all.plain("cache_resets", "Times all flags were cleared, as messages may have been lost"),
            orders_written: all.plain("orders_written", "Orders committed to MySQL"),
            orders_failed: all.plain("orders_failed", "Queued orders that MySQL refused"),
            orders_expired: all.plain("orders_expired", "Unpaid orders that expired"),
            payments: all.labelled("payments", "Payment notices recorded", "outcome", &["applied", "refund_due"]),
            rebuilds: all.labelled("rebuilds", "Times a sale was loaded into Redis from MySQL", "cause",
                &["new", "missing_key", "broken_link", "wrong_count", "unreadable_entry"]),
            webhook_deliveries: all.labelled("webhook_deliveries", "Attempts to deliver an event", "outcome",
                &["delivered", "failed", "abandoned"]),
            webhook_receivers_disabled: all.plain("webhook_receivers_disabled", "Receivers disabled by a 410 response"),
            worker_failures: all.labelled("worker_failures", "Background steps that failed", "worker",
                &["keeper", "expiry"]),
            bounds_passed: all.labelled("bounds_passed", "Times a queue, pool or wait was at its limit", "bound",
                &["reserve_batcher", "backlog", "command_batcher", "waiters", "mysql_connections", "mysql_lock_wait"]),
            store_outages: all.labelled("store_up", "1 while the store answers this replica", "store", &[]),
            store_errors: all.labelled("store_errors", "Calls that a store did not answer", "store",
                &["redis", "mysql"]),
            backlog,
            webhook_backlog,
            registry: all.0,
        }
    }

    /// All metrics in Prometheus's text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).expect("writing to a String cannot fail");
        text
    }
}

/// Registers a metric and hands back the handle that updates it.
struct Catalogue(Registry);

impl Catalogue {
    fn plain<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.register(name, help, metric.clone());
        metric
    }

    fn labelled<M>(&mut self, name: &str, help: &str, label: &'static str, known: &[&'static str]) -> Labelled<M>
    where
        M: Clone + Default,
        Labelled<M>: Metric,
    {
        let metric = Labelled::new(label, known);
        self.0.register(name, help, metric.clone());
        metric
    }

    fn derived(&mut self, name: &str, help: &str, from: &Backlogs, read: fn(&Backlogs) -> f64) {
        self.0.register(name, help, Derived { from: from.clone(), read });
    }
}

/// A gauge that is worked out at each scrape.
#[derive(Debug)]
struct Derived {
    from: Backlogs,
    read: fn(&Backlogs) -> f64,
}

impl EncodeMetric for Derived {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_gauge(&(self.read)(&self.from))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}
