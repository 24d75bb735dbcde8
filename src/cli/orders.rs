//! `orders export`: streams a sale's orders in constant memory. A file is replaced only by a whole export.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Subcommand;
use tempfile::NamedTempFile;

use super::output::Format;
use crate::{
    client::Admin,
    model::{BuyerId, OrderFilter, Reference, SaleId, Status},
};

#[derive(Subcommand)]
pub enum Command {
    /// Write a sale's orders as CSV, or with --json as one JSON object a line
    #[command(after_help = "Example:\n  doorbuster orders export spring --status paid --output paid.csv")]
    Export {
        sale: SaleId,
        /// Write to this file instead of standard output
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Only orders that are unpaid, paid, cancelled, expired, refunded or failed
        #[arg(long, value_parser = status)]
        status: Option<Status>,
        /// Only this buyer's orders
        #[arg(long)]
        buyer: Option<BuyerId>,
        /// Only the order that has this payment
        #[arg(long, value_name = "REFERENCE")]
        payment: Option<Reference>,
    },
}

fn status(text: &str) -> Result<Status, &'static str> {
    text.parse().map_err(|()| "use unpaid, paid, cancelled, expired, refunded or failed")
}

impl Command {
    pub async fn run(self, admin: &Admin, format: Format) -> Result<()> {
        let Self::Export { sale, output, status, buyer, payment } = self;
        let filter = OrderFilter { status, buyer, payment, ..OrderFilter::default() };
        let Some(path) = output else { return export(admin, &sale, &filter, format, io::stdout()).await };
        let cannot_write = || format!("cannot write {}", path.display());
        if path.exists() && !path.is_file() {
            // A pipe or a device is written to, never replaced.
            let target = std::fs::File::create(&path).with_context(cannot_write)?;
            return export(admin, &sale, &filter, format, target).await;
        }
        let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new("."))).with_context(cannot_write)?;
        export(admin, &sale, &filter, format, &mut draft).await?;
        draft.persist(&path).with_context(cannot_write)?;
        eprintln!("Wrote {}.", path.display());
        Ok(())
    }
}

async fn export(admin: &Admin, sale: &SaleId, filter: &OrderFilter, format: Format, out: impl Write) -> Result<()> {
    let mut out = BufWriter::new(out);
    match format {
        Format::Text => {
            let mut download = admin.orders_csv(sale, filter).await?;
            while let Some(piece) = download.next().await? {
                out.write_all(&piece)?;
            }
        }
        Format::Json => {
            let mut after = None;
            loop {
                let page = admin.orders(sale, filter, after).await?;
                for order in &page.data {
                    // An address is kept as it was sent, line breaks too. In JSON those are only ever white space.
                    writeln!(out, "{}", order.get().replace(['\n', '\r'], ""))?;
                }
                after = page.next;
                if after.is_none() {
                    break;
                }
            }
        }
    }
    Ok(out.flush()?)
}
