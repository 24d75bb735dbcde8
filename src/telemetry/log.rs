//! Sends the process's log to standard error, as text for people or as JSON lines for collectors.

use std::io::{IsTerminal, stderr};

use anyhow::Context;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use crate::config::{Log, LogFormat};

/// actix logs an error for each malformed request, with which any client could flood the log. A filter that names
/// these modules overrides this.
const QUIET: &str = "actix_http=off,actix_server=warn";

/// Starts logging. Call it once, before anything logs.
pub fn init(settings: &Log) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(format!("{QUIET},{}", settings.filter))
        .context("log.filter must be a level, or a list such as \"info,doorbuster::sync=debug\"")?;
    let on_terminal = stderr().is_terminal();
    let lines = fmt::layer().with_writer(stderr);
    let lines = match (settings.format, on_terminal) {
        (LogFormat::Text, _) | (LogFormat::Auto, true) => lines.with_ansi(on_terminal).boxed(),
        (LogFormat::Json, _) | (LogFormat::Auto, false) => {
            lines.json().flatten_event(true).with_span_list(false).boxed()
        }
    };
    tracing_subscriber::registry().with(filter).with(lines).try_init().context("logging is already set up")
}
