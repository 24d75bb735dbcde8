//! `doctor`: looks at the settings and both stores as a replica would, and says how to mend what it finds.
//!
//! It creates no table and touches no sale, so it is safe to run during one.

mod keepers;
mod keys;
mod migrations;
mod mysql;
mod redis;

use std::{fmt, path::Path};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::output::{Format, plain};
use crate::config::Settings;

/// Deadlines and the sale's window are judged by three clocks: a replica's, Redis's and MySQL's.
const MAX_SKEW_MS: i64 = 250;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    /// It runs, but less safely or less well than it should.
    Warning,
    /// It cannot run, or cannot keep its promises.
    Error,
}

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    detail: String,
    remedy: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self { check, level: Level::Ok, detail: detail.into(), remedy: None }
    }

    fn warning(check: &'static str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { check, level: Level::Warning, detail: detail.into(), remedy: Some(remedy.into()) }
    }

    fn error(check: &'static str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { level: Level::Error, ..Self::warning(check, detail, remedy) }
    }

    fn clock(check: &'static str, ahead_ms: i64) -> Self {
        if ahead_ms.abs() <= MAX_SKEW_MS {
            return Self::ok(check, format!("within {MAX_SKEW_MS} ms of this machine's"));
        }
        let detail =
            format!("{} ms {} this machine's", ahead_ms.abs(), if ahead_ms > 0 { "ahead of" } else { "behind" });
        Self::warning(check, detail, "run NTP on both machines, or sales will start and end at different moments")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "WARNING",
            Level::Error => "ERROR",
        };
        writeln!(f, "{level:8} {:18} {}", self.check, plain(&self.detail))?;
        self.remedy.iter().try_for_each(|remedy| writeln!(f, "{:27} To mend: {remedy}", ""))
    }
}

pub async fn run(file: Option<&Path>, replica_count: u32, format: Format) -> Result<()> {
    let findings = match Settings::load(file) {
        Ok(settings) => examine(&settings, replica_count).await,
        Err(error) => vec![Finding::error("settings", error.to_string(), "correct it, and run doctor again")],
    };
    let [errors, warnings] =
        [Level::Error, Level::Warning].map(|level| findings.iter().filter(|finding| finding.level == level).count());
    let text: String = findings.iter().map(ToString::to_string).collect();
    format.show(
        &json!({"ok": errors == 0, "findings": findings}),
        format_args!("{text}\nErrors: {errors}. Warnings: {warnings}."),
    )?;
    ensure!(errors == 0, "this deployment is not ready for a sale");
    Ok(())
}

async fn examine(settings: &Settings, replica_count: u32) -> Vec<Finding> {
    let (mut findings, (redis_findings, redis), (mysql_findings, mysql), checksum_finding) = tokio::join!(
        keys::examine(settings),
        redis::examine(settings),
        mysql::examine(settings, replica_count),
        migrations::verify_checksums(settings)
    );
    findings.insert(0, Finding::ok("settings", "every key is known and every value is in range"));
    findings.extend(redis_findings.into_iter().chain(mysql_findings).chain(checksum_finding));
    if let (Some(redis), Some(mysql)) = (redis, mysql) {
        findings.push(keepers::examine(&redis, &mysql).await);
    }
    findings
}

/// The major and minor number of a version such as `10.11.6-MariaDB`.
fn release(version: &str) -> (u32, u32) {
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
