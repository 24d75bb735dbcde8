//! The waiting room's two public routes.

use actix_web::http::header::RETRY_AFTER;

use super::{
    answer::{Answer, ok},
    public::Call,
};
use crate::model::{JoinBody, Problem, RoomStatus, parse_json};

pub async fn join(call: &Call<'_>, body: &[u8]) -> Answer {
    let JoinBody { item } = parse_json(body)?;
    let (sale, buyer) = call.sale_and_buyer().await?;
    respond(call.shop.rooms.visit(&sale, &buyer, call.now)?.join(item, &call.shop.guard).await?)
}

pub async fn ask(call: &Call<'_>) -> Answer {
    // A ticket has no character that a URL escapes, so the query need not be decoded.
    let ticket = call.head.uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("ticket="));
    let (sale, buyer) = call.sale_and_buyer().await?;
    let ticket = ticket.ok_or_else(|| Problem::invalid("ticket", "is missing; join to get one"))?;
    respond(call.shop.rooms.visit(&sale, &buyer, call.now)?.ask(ticket).await?)
}

fn respond(status: RoomStatus) -> Answer {
    let mut response = ok(&status)?;
    response.headers_mut().insert(RETRY_AFTER, status.retry_after_s.into());
    Ok(response)
}
