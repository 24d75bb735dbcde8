//! The admin routes for webhooks.

use super::Call;
use crate::{
    http::{
        answer::{Answer, ok},
        request::query,
    },
    model::{Page, Paging, SaleId, parse_json},
};

pub async fn backlog(call: Call) -> Answer {
    list_backlogs(&call, None).await
}

pub async fn backlog_of_sale(call: Call) -> Answer {
    list_backlogs(&call, Some(&call.sale()?)).await
}

async fn list_backlogs(call: &Call, sale: Option<&SaleId>) -> Answer {
    let paging: Paging = query(call.request.head())?;
    let mut backlogs = call.shop.webhook_backlog(sale).await?.data;
    let start_index = paging.after::<usize>()?.unwrap_or(0).min(backlogs.len());
    let limit = paging.limit()?;
    backlogs.drain(..start_index);
    ok(&Page::of(backlogs, limit, |_| (start_index + limit).to_string()))
}

pub async fn replay(call: Call) -> Answer {
    ok(&call.shop.replay_webhooks(&call.sale()?, parse_json(&call.body)?).await?)
}
