//! The demo's story: a sell-out, a restock, and unpaid units going back on sale, until every unit is paid for.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Fleet, tell};
use crate::{
    cli::{
        audit,
        crowd::{Crowd, Entrance, Wave, insist},
        output::{Format, grouped},
        sale::stock_table,
    },
    client::Public,
    model::{AdjustmentBody, Audit, SaleSpec, Timestamp},
};

const STOCK: u32 = 800;
const RESTOCK: u32 = 200;
const PAYMENT_WINDOW_S: u32 = 4;
const PATIENCE: Duration = Duration::from_secs(180);

const OPENING: Wave = Wave { buyers: 5000, per_second: 2500, abandon: 10, pay_late: 8 };
const SECOND: Wave = Wave { buyers: 1000, ..OPENING };
const LAST: Wave = Wave { abandon: 0, pay_late: 0, ..SECOND };

/// Gives the report for `--json`, and the audit.
pub async fn run(fleet: &Fleet, format: Format) -> Result<(Value, Audit)> {
    let admin = fleet.admin()?;
    let sale = admin.put_sale(&"rush".parse()?, &spec()?, None).await?.sale;
    let (id, item) = (sale.id.clone(), sale.spec.items[0].id.clone());
    let doors = fleet.replicas.iter().map(|replica| Public::new(&replica.url())).collect::<Result<_, _>>()?;
    let mut crowd = Crowd::new(admin.clone(), Entrance::Public(doors, Box::new(fleet.signer()?)), sale, PATIENCE, 1);
    crowd.await_sale().await?;

    let (buyers, rate) = (grouped(OPENING.buyers), grouped(OPENING.per_second));
    tell(
        format,
        format_args!("\n{buyers} buyers come for {STOCK} units, {rate} a second, with {PAYMENT_WINDOW_S} s to pay."),
    )?;
    let opening = crowd.send(OPENING).await?;
    tell(format, &opening)?;
    if opening.orders() > STOCK.into() {
        tell(format, "  That outlasted the time to pay, so orders expired and their units were sold again.")?;
    }

    let restock = AdjustmentBody { delta: RESTOCK.into(), reason: "found in the back room".into() };
    insist(|| admin.adjust(&id, &item, "restock", &restock)).await?;
    tell(
        format,
        format_args!("\nThe shop restocks {RESTOCK} units, and {} more buyers come.", grouped(SECOND.buyers)),
    )?;
    let second = crowd.send(SECOND).await?;
    tell(format, &second)?;

    let returned = crowd.await_deadlines().await?.items.iter().map(|item| item.available).sum::<i64>();
    let (returned, buyers) = (grouped(returned), grouped(LAST.buyers));
    tell(
        format,
        format_args!("\nUnpaid orders expire, which leaves {returned} on sale, and {buyers} more buyers come."),
    )?;
    let last = crowd.send(LAST).await?;
    tell(format, &last)?;

    let (payments, stock, audit) = crowd.finish().await?;
    tell(format, format_args!("\n{payments}\n\n{}\n\n{}", stock_table(&stock), audit::describe(&audit)))?;
    Ok((json!({"waves": [opening, second, last], "payments": payments, "stock": stock, "audit": audit}), audit))
}

fn spec() -> Result<SaleSpec> {
    let body = json!({
        "name": "The demo's rush",
        "currency": "EUR",
        "starts_at": Timestamp::now(),
        "ends_at": Timestamp::now() + Duration::from_secs(24 * 3600),
        "payment_window_s": PAYMENT_WINDOW_S,
        "items": [{"id": "sneaker", "name": "Sneaker", "price": 12900, "stock": STOCK}],
    });
    Ok(SaleSpec::from_json(body.to_string().as_bytes())?)
}
