//! `token`: signs a buyer's token as a shop's login would.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::output::Format;
use crate::{
    config::Settings,
    guard::Signer,
    model::{Buyer, BuyerId, Timestamp},
};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  curl -H \"Authorization: Bearer $(doorbuster token u-17)\" localhost:8080/v1/sales/spring/orders"
)]
pub struct Arguments {
    /// The shop's id for the buyer
    buyer: BuyerId,
    /// How many seconds the token lasts
    #[arg(long, default_value_t = 3600, value_name = "SECONDS")]
    ttl_s: u32,
    /// The buyer's name, which their orders keep
    #[arg(long)]
    name: Option<String>,
    /// The buyer's email address, which their orders keep
    #[arg(long)]
    email: Option<String>,
}

pub fn run(Arguments { buyer, ttl_s, name, email }: Arguments, settings: &Settings, format: Format) -> Result<()> {
    let expires_at = Timestamp::now() + Duration::from_secs(ttl_s.into());
    let token = signer(settings)?.sign(&Buyer { name, email, ..buyer.into() }, expires_at);
    Ok(format.show(&json!({"token": token, "expires_at": expires_at}), &token)?)
}

pub fn signer(settings: &Settings) -> Result<Signer> {
    Signer::new(&settings.auth)
        .context("signing a buyer's token needs auth.buyer_secret: give --config, or set DOORBUSTER_AUTH__BUYER_SECRET")
}
