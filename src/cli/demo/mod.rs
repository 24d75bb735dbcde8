//! `demo`: the whole product on this machine, from nothing, and gone again afterwards.

mod fleet;
mod rush;
mod showroom;

use anyhow::{Result, bail};
use clap::value_parser;
use fleet::Fleet;
use serde_json::json;
use showroom::Showroom;

use super::{
    audit, interruption,
    output::{Format, say},
};
use crate::sandbox::Servers;

#[derive(clap::Args)]
pub struct Arguments {
    /// How many replica processes to run
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..=8))]
    replicas: u8,
    /// Exit after the audit, with 0 if it holds, instead of leaving a sale open
    #[arg(long)]
    once: bool,
}

pub async fn run(arguments: Arguments, format: Format) -> Result<()> {
    // Before signals are caught, so that Ctrl-C still ends an installation or its question.
    let servers = tokio::task::block_in_place(Servers::find_or_install)?;
    let mut interrupted = Box::pin(interruption()?);
    // Whichever way this ends, dropping the fleet stops its processes and removes their files.
    let (_fleet, _showroom) = tokio::select! {
        shown = show(&servers, &arguments, format) => shown?,
        () = &mut interrupted => bail!("interrupted"),
    };
    if !arguments.once {
        interrupted.await;
    }
    Ok(())
}

async fn show(servers: &Servers, arguments: &Arguments, format: Format) -> Result<(Fleet, Option<Showroom>)> {
    let replicas =
        if arguments.replicas == 1 { "1 replica".into() } else { format!("{} replicas", arguments.replicas) };
    tell(format, format_args!("Starting {servers} on loopback, and {replicas}."))?;
    if cfg!(debug_assertions) {
        tell(format, "This is a debug build, which is many times slower than one made with --release.")?;
    }
    let fleet = Fleet::start(servers, arguments.replicas).await?;
    let (mut report, audit) = rush::run(&fleet, format).await?;
    let showroom = if arguments.once || !audit.ok { None } else { Some(Showroom::open(&fleet).await?) };
    report["pages"] = json!(showroom.as_ref().map(|showroom| &showroom.pages));
    let closing = match &showroom {
        Some(showroom) => showroom.pages.to_string(),
        None => "Without --once, the demo stays up with a sale that you can buy from in a browser.".into(),
    };
    match format {
        Format::Text if !audit.ok => {}
        _ => format.show(&report, format_args!("\n{closing}"))?,
    }
    audit::verdict(&audit)?;
    Ok((fleet, showroom))
}

/// The running commentary. With `--json`, standard output is kept for the report.
fn tell(format: Format, line: impl std::fmt::Display) -> Result<()> {
    match format {
        Format::Text => say!("{line}"),
        Format::Json => eprintln!("{line}"),
    }
    Ok(())
}
