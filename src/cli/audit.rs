//! `audit`, and how every command shows an audit.

use anyhow::{Result, ensure};

use super::output::{Format, Table};
use crate::{
    client::Admin,
    model::{Audit, SaleId},
};

pub async fn run(admin: &Admin, sale: &SaleId, format: Format) -> Result<()> {
    let audit = admin.audit(sale).await?;
    format.show(&audit, describe(&audit))?;
    verdict(&audit)
}

pub fn describe(audit: &Audit) -> String {
    let rows = audit
        .checks
        .iter()
        .map(|check| [check.name.clone(), if check.ok { "ok" } else { "FAILED" }.to_owned(), check.detail.clone()]);
    let table = Table::new(["check", "result", "detail"], rows);
    format!("{table}\n{}", if audit.ok { "The audit holds." } else { "The audit does NOT hold." })
}

pub fn verdict(audit: &Audit) -> Result<()> {
    let failed: Vec<_> = audit.checks.iter().filter(|check| !check.ok).map(|check| check.name.as_str()).collect();
    ensure!(audit.ok, "the audit failed: {}", failed.join(", "));
    Ok(())
}
