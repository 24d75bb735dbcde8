//! `sale apply`: makes the stored sale what a file says. It writes only over the version that it showed the changes to.

use anyhow::{Result, bail};
use serde_json::json;

use super::{diff, file::SaleFile};
use crate::{
    cli::output::{Format, say},
    client::Admin,
    model::Code,
};

pub const EXAMPLE: &str = r#"A sale file:
  id = "spring"
  name = "Spring drop"
  currency = "EUR"
  starts_at = 2027-03-01T10:00:00+01:00
  ends_at = 2027-03-01T12:00:00+01:00

  [[items]]
  id = "red-42"
  name = "Red, 42"
  price = 12900    # in cents
  stock = 800"#;

pub async fn run(admin: &Admin, file: SaleFile, dry_run: bool, format: Format) -> Result<()> {
    let SaleFile { id, spec, paused } = file;
    let (stored, version) = match admin.sale(&id).await {
        Ok((status, version)) => (Some(status.sale), Some(version)),
        Err(error) if error.code() == Some(Code::SaleNotFound) => (None, None),
        Err(error) => return Err(error.into()),
    };
    if paused.is_some_and(|paused| paused != stored.as_ref().is_some_and(|sale| sale.paused)) {
        bail!("paused: a file cannot change this; take the key out, and use `doorbuster sale pause` or `resume`");
    }
    // The server checks these too, but a dry run never reaches it.
    let stored_spec = stored.as_ref().map(|sale| &sale.spec);
    spec.check_new_ids(&id, stored_spec)?;
    if !spec.rehearsal && stored_spec.is_none_or(|stored| stored.currency != spec.currency) {
        spec.currency.check_iso_4217()?;
    }
    let changes = diff::between(stored_spec, &spec);
    if format == Format::Text {
        for change in &changes {
            say!("  {change}");
        }
    }
    let (action, text) = match (&stored, dry_run) {
        _ if changes.is_empty() => ("none", format!("{id} is already as the file says.")),
        (None, true) => ("create", format!("Would create {id}.")),
        (None, false) => ("create", format!("Created {id}.")),
        (Some(_), true) => ("update", format!("Would update {id}.")),
        (Some(_), false) => ("update", format!("Updated {id}.")),
    };
    let applied = !dry_run && !changes.is_empty();
    if applied && let Err(error) = admin.put_sale(&id, &spec, version).await {
        let advice = match error.code() {
            Some(Code::StockFixed) => "nothing was changed; put `stock` back, and use `doorbuster sale restock`",
            Some(Code::PreconditionFailed) => "nothing was changed, since the sale was edited meanwhile; apply again",
            _ if error.is_passing() => "the sale may have been saved; it is safe to apply again",
            _ => "nothing was changed",
        };
        return Err(anyhow::Error::new(error).context(advice));
    }
    Ok(format.show(&json!({"id": id, "action": action, "applied": applied, "changes": changes}), text)?)
}
