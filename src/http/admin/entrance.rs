//! The admin routes for who gets in: passes, the room's lines and the blocklist.

use actix_web::{HttpResponse, http::StatusCode};

use super::Call;
use crate::{
    http::{
        answer::{Answer, json, no_route, ok},
        request::query,
    },
    model::{BlockBody, BlockKind, Blocked, Problem, Timestamp, parse_json},
};

pub async fn issue_pass(call: Call) -> Answer {
    let pass = call.shop.issue_pass(&call.sale()?, parse_json(&call.body)?, Timestamp::now()).await?;
    Ok(json(StatusCode::CREATED, &pass))
}

pub async fn room(call: Call) -> Answer {
    let offer = call.shop.cache.find(&call.sale()?).await?.offer();
    ok(&call.shop.rooms.report(&offer.sale).await?)
}

fn kind(call: &Call) -> Result<BlockKind, Problem> {
    let kinds = [BlockKind::Addresses, BlockKind::Buyers];
    kinds.into_iter().find(|kind| kind.as_str() == call.text("kind")).ok_or_else(no_route)
}

fn blocked(call: &Call) -> Result<Blocked, Problem> {
    Blocked::parse(kind(call)?, call.text("value"))
}

pub async fn blocks(call: Call) -> Answer {
    ok(&call.shop.blocks(kind(&call)?, &query(call.request.head())?).await?)
}

pub async fn show_block(call: Call) -> Answer {
    ok(&call.shop.find_block(&blocked(&call)?).await?)
}

pub async fn block(call: Call) -> Answer {
    let body = BlockBody::from_json(&call.body)?;
    ok(&call.shop.block(&blocked(&call)?, body.reason.as_deref()).await?)
}

pub async fn unblock(call: Call) -> Answer {
    call.shop.unblock(&blocked(&call)?).await?;
    Ok(HttpResponse::NoContent().finish())
}
