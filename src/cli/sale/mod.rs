//! `sale`: the commands that manage one sale.

mod apply;
mod diff;
mod file;

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::{
    Options,
    output::{Format, Table, grouped, plain},
    random_text,
};
use crate::{
    client::Admin,
    model::{Access, AdjustmentBody, ItemId, Key, SaleId, SaleStatus, State, Stock},
};

#[derive(Subcommand)]
pub enum Command {
    /// Create or change a sale from a .toml or .json file, showing what changes
    #[command(after_help = apply::EXAMPLE)]
    Apply {
        file: PathBuf,
        /// Show what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Show every sale
    List,
    /// Show a sale and its stock
    Show { sale: SaleId },
    /// Stop new orders; payments and expiry go on
    Pause { sale: SaleId },
    /// Take orders again
    Resume { sale: SaleId },
    /// Add units to an item, or take unsold ones away
    #[command(
        after_help = "Examples:\n  doorbuster sale restock spring red-42 50\n  doorbuster sale restock spring red-42 -3 --reason damaged"
    )]
    Restock {
        sale: SaleId,
        item: ItemId,
        /// How many units to add; negative to take away
        #[arg(allow_negative_numbers = true)]
        units: i64,
        /// A note for the event feed
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
        /// However often the command is run with this key, it counts once
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<Key>,
    },
    /// Delete a rehearsal, or a sale that has no orders
    Delete { sale: SaleId },
}

impl Command {
    pub(super) async fn run(self, options: &Options, format: Format) -> Result<()> {
        match self {
            Self::Apply { file, dry_run } => {
                // The file comes first, so that its mistakes are found with no key and no replica.
                let file = file::read(&file)?;
                apply::run(&options.admin()?, file, dry_run, format).await
            }
            Self::List => list(&options.admin()?, format).await,
            Self::Show { sale } => show(&options.admin()?, &sale, format).await,
            Self::Pause { sale } => set_paused(&options.admin()?, &sale, true, format).await,
            Self::Resume { sale } => set_paused(&options.admin()?, &sale, false, format).await,
            Self::Restock { sale, item, units, reason, idempotency_key } => {
                let key = idempotency_key.map_or_else(random_text::<8>, |key| key.to_string());
                restock(&options.admin()?, &sale, &item, &key, AdjustmentBody { delta: units, reason }, format).await
            }
            Self::Delete { sale } => {
                options.admin()?.delete_sale(&sale).await?;
                Ok(format.show(&json!({"deleted": sale}), format_args!("Deleted {sale}."))?)
            }
        }
    }
}

async fn list(admin: &Admin, format: Format) -> Result<()> {
    let sales = admin.sales().await?;
    let rows = sales.iter().map(|status| {
        let spec = &status.sale.spec;
        let (starts, ends) = (spec.starts_at.to_string(), spec.ends_at.to_string());
        [status.sale.id.to_string(), state(status), starts, ends, grouped(spec.items.len()), spec.name.clone()]
    });
    let table = Table::new(["sale", "state", "starts", "ends", ">items", "name"], rows).to_string();
    let none = "There are no sales yet. Create one with `doorbuster sale apply FILE`.";
    Ok(format.show(&sales, if sales.is_empty() { none } else { &table })?)
}

async fn show(admin: &Admin, sale: &SaleId, format: Format) -> Result<()> {
    let (status, _) = admin.sale(sale).await?;
    let stock = admin.stock(sale).await?;
    let spec = &status.sale.spec;
    let access = match (spec.access, spec.room) {
        (Access::Open, _) => "open to every buyer".to_owned(),
        (Access::Room, Some(room)) => format!("through the room, {} buyers a second", room.admit_per_s),
        _ => "with a pass".to_owned(),
    };
    let mut lines = vec![
        format!("{sale}: {}", plain(&spec.name)),
        format!("  state    {}", state(&status)),
        format!("  window   {} to {}", spec.starts_at, spec.ends_at),
        format!("  access   {access}"),
        format!("  limit    {} for each buyer", spec.limit_per_buyer),
        format!("  payment  within {} s, in {}", spec.payment_window_s, spec.currency),
        format!("  stock    {}", if spec.show_stock { "opening stock shown to buyers" } else { "hidden from buyers" }),
    ];
    if let (Some(node), Some(backlog)) = (&stock.node, stock.backlog) {
        lines.push(format!("  Redis    {node}, with {} orders queued", grouped(backlog.orders)));
    }
    let mut document = json!(status);
    document["stock"] = json!(stock);
    Ok(format.show(&document, format_args!("{}\n\n{}", lines.join("\n"), stock_table(&stock)))?)
}

async fn set_paused(admin: &Admin, sale: &SaleId, paused: bool, format: Format) -> Result<()> {
    let status = admin.set_paused(sale, paused).await?;
    Ok(format.show(&status, format_args!("{sale} is {}.", state(&status)))?)
}

async fn restock(
    admin: &Admin,
    sale: &SaleId,
    item: &ItemId,
    key: &str,
    body: AdjustmentBody,
    format: Format,
) -> Result<()> {
    let done = admin.adjust(sale, item, key, &body).await.map_err(|error| {
        if error.is_passing() {
            let advice =
                format!("the restock may have happened; to be sure of one, repeat it with --idempotency-key {key}");
            anyhow::Error::new(error).context(advice)
        } else {
            error.into()
        }
    })?;
    Ok(format.show(&done, format_args!("{item}: {:+} units, {} in total.", done.delta, grouped(done.total)))?)
}

fn state(status: &SaleStatus) -> String {
    let state = match status.state {
        State::Scheduled if status.sale.paused => "scheduled, and will start paused",
        State::Scheduled => "scheduled",
        State::Open => "open",
        State::Paused => "paused",
        State::Ended => "ended",
    };
    format!("{state}{}", if status.sale.spec.rehearsal { " (rehearsal)" } else { "" })
}

pub fn stock_table(stock: &Stock) -> Table<6> {
    let rows = stock.items.iter().map(|item| {
        let [total, available, queued, unpaid, paid] =
            [item.total, item.available, item.queued, item.unpaid, item.paid].map(grouped);
        [item.id.to_string(), total, available, queued, unpaid, paid]
    });
    Table::new(["item", ">total", ">available", ">queued", ">unpaid", ">paid"], rows)
}
