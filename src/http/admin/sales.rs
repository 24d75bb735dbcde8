//! The admin routes for a sale as a whole.

use std::collections::BTreeMap;

use actix_web::{
    HttpResponse,
    http::{
        StatusCode,
        header::{ETAG, IF_MATCH, IF_NONE_MATCH},
    },
};
use serde::Serialize;
use utoipa::ToSchema;

use super::Call;
use crate::{
    http::{
        answer::{Answer, json, ok},
        request::{header, idempotency_key, lists_etag, query},
    },
    model::{AdjustmentBody, Problem, SaleSpec, SaleStatus},
};

#[derive(Serialize, ToSchema)]
pub struct Outcomes {
    /// Purchases so far, by `created`, `queued`, `replayed` or the code of their refusal.
    outcomes: BTreeMap<String, u64>,
}

fn etag(version: u64) -> String {
    format!("\"{version}\"")
}

fn with_etag(status: StatusCode, sale: SaleStatus) -> Answer {
    let mut response = json(status, &sale);
    if let Ok(etag) = etag(sale.sale.version).parse() {
        response.headers_mut().insert(ETAG, etag);
    }
    Ok(response)
}

pub async fn list(call: Call) -> Answer {
    ok(&call.shop.sales(&query(call.request.head())?).await?)
}

pub async fn outcomes(call: Call) -> Answer {
    ok(&Outcomes { outcomes: call.shop.stores.redis.outcomes().await? })
}

pub async fn show(call: Call) -> Answer {
    with_etag(StatusCode::OK, call.shop.sale(&call.sale()?).await?)
}

pub async fn put(call: Call) -> Answer {
    let (id, spec) = (call.param("sale")?, SaleSpec::from_json(&call.body)?);
    let expected = |version: Option<u64>| {
        let lists = |tags| version.is_some_and(|version| lists_etag(tags, etag(version).as_bytes()));
        let headers = call.request.head().headers();
        header(headers, &IF_MATCH).is_none_or(lists) && !header(headers, &IF_NONE_MATCH).is_some_and(lists)
    };
    let (sale, created) = call.shop.put_sale(&id, spec, expected).await?;
    with_etag(if created { StatusCode::CREATED } else { StatusCode::OK }, sale)
}

pub async fn delete(call: Call) -> Answer {
    call.shop.delete_sale(&call.sale()?).await?;
    Ok(HttpResponse::NoContent().finish())
}

pub async fn pause(call: Call) -> Answer {
    with_etag(StatusCode::OK, call.shop.set_paused(&call.sale()?, true).await?)
}

pub async fn resume(call: Call) -> Answer {
    with_etag(StatusCode::OK, call.shop.set_paused(&call.sale()?, false).await?)
}

pub async fn adjust(call: Call) -> Answer {
    let (body, key) = (AdjustmentBody::from_json(&call.body)?, idempotency_key(call.request.head().headers())?);
    let item = call.param("item").map_err(|problem| Problem { code: crate::model::Code::ItemNotFound, ..problem })?;
    ok(&call.shop.adjust(&call.sale()?, item, &key, body).await?)
}

pub async fn stock(call: Call) -> Answer {
    ok(&call.shop.stock(&call.sale()?).await?)
}

pub async fn audit(call: Call) -> Answer {
    ok(&call.shop.audit(&call.sale()?).await?)
}

pub async fn events(call: Call) -> Answer {
    ok(&call.shop.events(&call.sale()?, &query(call.request.head())?).await?)
}
