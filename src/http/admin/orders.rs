//! The admin routes for orders and payments.

use actix_web::HttpResponse;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Call;
use crate::{
    http::{
        answer::{Answer, ok},
        purchase,
        request::query,
    },
    model::{
        Cancellation, Command, Extension, Notice, PaymentOutcome, Problem, PurchaseBody, Refund, Timestamp, parse_json,
    },
    shop::Caller,
};

#[derive(Deserialize, IntoParams)]
pub struct PaymentFilter {
    outcome: Option<PaymentOutcome>,
}

#[derive(Serialize, ToSchema)]
pub struct Extended {
    /// How many orders' deadlines moved.
    extended: usize,
}

pub async fn buy(call: Call) -> Answer {
    let sale = call.sale()?;
    let purchase = PurchaseBody::from_json(&call.body).and_then(|mut body| {
        let buyer = body.buyer.take().ok_or_else(|| Problem::invalid("buyer", "is required on the admin port"))?;
        purchase::read(&sale, call.request.head().headers(), body, Caller::Shop(buyer), Timestamp::now())
    });
    purchase::place(&call.shop, "/admin/v1", purchase::draft(&call.shop, purchase).await?).await
}

pub async fn list(call: Call) -> Answer {
    ok(&call.shop.orders(&call.sale()?, &query(call.request.head())?, &query(call.request.head())?).await?)
}

pub async fn show(call: Call) -> Answer {
    ok(&call.shop.order_record(&call.sale()?, call.param("order")?).await?)
}

async fn command(call: &Call, command: Command) -> Answer {
    ok(&call.shop.command(&call.sale()?, call.param("order")?, command).await?)
}

pub async fn pay(call: Call) -> Answer {
    command(&call, Command::Pay(Notice::from_json(&call.body)?)).await
}

pub async fn cancel(call: Call) -> Answer {
    command(&call, Command::Cancel { by: None, is_final: Cancellation::from_json(&call.body)?.is_final }).await
}

pub async fn extend(call: Call) -> Answer {
    command(&call, Command::Extend(parse_json::<Extension>(&call.body)?.expires_at)).await
}

pub async fn refund(call: Call) -> Answer {
    command(&call, Command::Refund { restock: parse_json::<Refund>(&call.body)?.restock }).await
}

pub async fn extend_all(call: Call) -> Answer {
    let Extension { expires_at } = parse_json(&call.body)?;
    ok(&Extended { extended: call.shop.stores.extend_all(&call.sale()?, expires_at).await? })
}

pub async fn payments(call: Call) -> Answer {
    let PaymentFilter { outcome } = query(call.request.head())?;
    ok(&call.shop.payments(&call.sale()?, outcome, &query(call.request.head())?).await?)
}

pub async fn mark_refunded(call: Call) -> Answer {
    ok(&call.shop.mark_refunded(&call.sale()?, &call.param("reference")?).await?)
}

pub async fn erase(call: Call) -> Answer {
    let order_count = call.shop.erase(&call.param("buyer")?).await?;
    Ok(HttpResponse::NoContent().insert_header(("Erased-Orders", order_count)).finish())
}
