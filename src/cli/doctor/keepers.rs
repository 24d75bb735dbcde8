//! Whether each unsettled sale has a keeper, without which its orders stay queued.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Finding;
use crate::{
    model::{SaleId, Unavailable},
    mysql::Mysql,
    redis::Redis,
};

/// A keeper that has just died, or a sale that is just new, is no finding: one takes over within this time.
const TAKE_OVER: Duration = Duration::from_secs(3);

pub async fn examine(redis: &Redis, mysql: &Mysql) -> Finding {
    match unkept(redis, mysql).await {
        Ok((0, _)) => Finding::ok("keepers", "no sale needs one"),
        Ok((sales, unkept)) if unkept.is_empty() => {
            Finding::ok("keepers", format!("every sale has one, {sales} in all"))
        }
        Ok((_, unkept)) => Finding::error(
            "keepers",
            format!(
                "no replica writes the orders of {}",
                unkept.iter().map(SaleId::as_str).collect::<Vec<_>>().join(", ")
            ),
            "run a replica with --role all or --role worker, on the same redis.url and redis.prefix",
        ),
        Err(error) => Finding::error("keepers", error.to_string(), "run doctor again once both stores answer"),
    }
}

async fn unkept(redis: &Redis, mysql: &Mysql) -> Result<(usize, Vec<SaleId>), Unavailable> {
    let deadline = Instant::now() + TAKE_OVER;
    loop {
        let sales: Vec<_> = mysql.catalog().await?.into_iter().filter(|sale| !sale.settled && !sale.deleted).collect();
        let mut unkept = Vec::new();
        for sale in &sales {
            if !redis.has_keeper(&sale.id).await? {
                unkept.push(sale.id.clone());
            }
        }
        if unkept.is_empty() || Instant::now() > deadline {
            return Ok((sales.len(), unkept));
        }
        sleep(Duration::from_millis(250)).await;
    }
}
