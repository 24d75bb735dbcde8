//! `block`: the fleet's blocklist.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::output::{Format, Table, plain};
use crate::{client::Admin, model::BlockKind};

const EXAMPLES: &str = "\
Examples:
  doorbuster block address 203.0.113.0/24 --reason scripted
  doorbuster block buyer u-17 --remove";

#[derive(Subcommand)]
#[command(after_help = EXAMPLES)]
pub enum Command {
    /// Block an address, or a range such as 203.0.113.0/24
    Address(Entry),
    /// Block a buyer, by the shop's id for them
    Buyer(Entry),
    /// Show all that is blocked
    List,
}

#[derive(Args)]
pub struct Entry {
    value: String,
    /// A note for other operators
    #[arg(long)]
    reason: Option<String>,
    /// Lift the block instead
    #[arg(long, conflicts_with = "reason")]
    remove: bool,
}

impl Command {
    pub async fn run(self, admin: &Admin, format: Format) -> Result<()> {
        match self {
            Self::Address(entry) => entry.run(admin, BlockKind::Addresses, format).await,
            Self::Buyer(entry) => entry.run(admin, BlockKind::Buyers, format).await,
            Self::List => list(admin, format).await,
        }
    }
}

impl Entry {
    async fn run(self, admin: &Admin, list: BlockKind, format: Format) -> Result<()> {
        if self.remove {
            admin.unblock(list, &self.value).await?;
            let text = format!("{} is not on the blocklist now.", plain(&self.value));
            return Ok(format.show(&json!({"removed": self.value}), text)?);
        }
        let block = admin.block(list, &self.value, self.reason.as_deref()).await?;
        Ok(format.show(&block, format_args!("{} is blocked.", plain(&block.value)))?)
    }
}

async fn list(admin: &Admin, format: Format) -> Result<()> {
    let (addresses, buyers) = tokio::try_join!(admin.blocks(BlockKind::Addresses), admin.blocks(BlockKind::Buyers))?;
    let kinds = addresses.iter().map(|block| ("address", block)).chain(buyers.iter().map(|block| ("buyer", block)));
    let rows = kinds.map(|(kind, block)| {
        [kind.into(), block.value.clone(), block.created_at.to_string(), block.reason.clone().unwrap_or_default()]
    });
    let all: Vec<_> = addresses.iter().chain(&buyers).collect();
    let table = Table::new(["kind", "value", "since", "reason"], rows).to_string();
    Ok(format.show(&all, if all.is_empty() { "Nothing is blocked." } else { &table })?)
}
