//! What an operator sees of a replica: its log, its metrics, its spans and the health of its stores.

mod backlog;
mod health;
mod histogram;
mod labelled;
mod log;
mod metrics;
mod otlp;
mod purchases;
mod spans;
mod traceparent;

pub use backlog::{Backlog, Backlogs};
pub use health::Health;
pub use histogram::{Histogram, Sample};
pub use labelled::Labelled;
pub use log::init;
pub use metrics::{METRICS_CONTENT_TYPE, Metrics, metrics};
pub use otlp::Exporter;
pub use prometheus_client::metrics::counter::Counter;
pub use purchases::{Outcome, Purchases};
pub use spans::{Request, RequestSpan, keeper_step, start_tracing};
