//! `serve` and `migrate`: the commands that change the stores directly.

use anyhow::Result;
use serde_json::json;

use super::output::Format;
use crate::{
    app,
    config::{Role, Settings},
    telemetry,
};

pub async fn serve(settings: Settings, role: Role) -> Result<()> {
    settings.check_secrets(role)?;
    telemetry::init(&settings.log)?;
    let exporter = telemetry::start_tracing(&settings)?;
    let served = app::serve(settings, role).await;
    if let Some(exporter) = exporter {
        exporter.finish().await;
    }
    served
}

pub async fn migrate(settings: &Settings, format: Format) -> Result<()> {
    telemetry::init(&settings.log)?;
    let ran = app::migrate(settings).await?;
    let text: String = ran.iter().map(|name| format!("Ran {name}.\n")).collect();
    Ok(format.show(&json!({"ran": ran}), format_args!("{text}The tables are up to date."))?)
}
