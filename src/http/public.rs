//! The buyers' API. It is routed by one `match`: an `App` would cost more than a refusal does, and would hold each
//! request's head until its answer.

use std::{net::IpAddr, sync::Arc};

use actix_http::Request;
use actix_web::{
    HttpResponse,
    body::BoxBody,
    dev::RequestHead,
    http::{
        Method, StatusCode,
        header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, HeaderName, HeaderValue, IF_NONE_MATCH, RETRY_AFTER},
    },
};
use bytes::Bytes;

use super::{
    Lifecycle, Phase,
    answer::{Answer, JSON, no_route, ok, refuse, wrong_method},
    connection::Connection,
    cors::Cors,
    pages, purchase,
    request::{authorization, header, lists_etag, query, read_body},
    room,
    watch::Watch,
};
use crate::{
    cache::CachedSale,
    model::{BuyerId, MAX_BODY_BYTES, OrderId, Page, Paging, Problem, PurchaseBody, SaleId, Status, Timestamp},
    shop::{Caller, Draft, Purchase, Shop},
};

/// One HTTP worker's share of the public port.
pub struct Public {
    /// `None` in role `worker`, which answers only probes.
    pub shop: Option<Shop>,
    pub lifecycle: Arc<Lifecycle>,
    pub address_header: HeaderName,
    pub cors: Cors,
}

/// A request under `/v1/sales/{sale}`.
pub struct Call<'a> {
    pub shop: &'a Shop,
    pub head: &'a RequestHead,
    sale: &'a str,
    pub now: Timestamp,
}

/// What a request has come to by the time that its head is no longer needed.
enum Routed<'a> {
    Answered(HttpResponse),
    Drafted(&'a Shop, Draft),
}

impl Public {
    pub async fn answer(&self, request: Request, connection: &mut Connection) -> HttpResponse {
        // This future lies in each connection's memory. Whatever is in the box, and the request with it, is freed
        // before an order waits, and so serves the next request while it is still in the CPU's cache.
        let (watch, origin, routed) = Box::pin(self.receive(request, connection)).await;
        let answer = match routed {
            Ok(Routed::Drafted(shop, draft)) => purchase::place(shop, "/v1", draft).await,
            Ok(Routed::Answered(response)) => Ok(response),
            Err(problem) => Err(problem),
        };
        let mut response = match watch {
            Some(watch) => watch.finish(None, answer),
            None => answer.unwrap_or_else(refuse),
        };
        self.cors.allow(origin, &mut response);
        if self.lifecycle.phase() == Phase::Draining {
            // The client's next request then goes through the balancer to another replica.
            response.head_mut().set_connection_type(actix_web::http::ConnectionType::Close);
        }
        response
    }

    async fn receive(
        &self,
        request: Request,
        connection: &mut Connection,
    ) -> (Option<Watch>, Option<HeaderValue>, Result<Routed<'_>, Problem>) {
        let (head, _) = request.into_parts();
        let body = read_body(&head.headers, connection.body(), MAX_BODY_BYTES).await;
        match self.lifecycle.probe(head.uri.path()) {
            // A replica that is starting or stopping has not failed, so probes are not watched.
            Some(probe) => (None, None, probe.map(Routed::Answered)),
            None => {
                (Some(Watch::start(&head)), self.cors.origin(&head), self.route(&head, body, connection.peer).await)
            }
        }
    }

    async fn route(
        &self,
        head: &RequestHead,
        body: Result<Bytes, Problem>,
        peer: IpAddr,
    ) -> Result<Routed<'_>, Problem> {
        let shop = self.shop.as_ref().ok_or_else(no_route)?;
        self.lifecycle.await_start().await;
        if let Some(preflight) = self.cors.preflight(head) {
            return Ok(Routed::Answered(preflight));
        }
        let Some(path) = head.uri.path().strip_prefix("/v1/sales/") else {
            return pages::public(head).map(Routed::Answered);
        };
        let mut segments = path.split('/');
        let (sale, now) = (segments.next().unwrap_or_default(), Timestamp::now());
        let call = Call { shop, head, sale, now };
        let forwarded = head.headers.get_all(&self.address_header).map(HeaderValue::as_bytes);
        let body = shop.guard.admit_address(peer, forwarded, now).and(body);

        let (get, post) = (matches!(head.method, Method::GET | Method::HEAD), head.method == Method::POST);
        let route = (segments.next(), segments.next(), segments.next(), segments.next());
        if post && route == (Some("orders"), None, None, None) {
            return Ok(Routed::Drafted(shop, purchase::draft(shop, read_purchase(&call, body)).await?));
        }
        let body = body?;
        // Boxed, so that the purchase's future, which is made for every request, stays small.
        let answer = match route {
            (None, ..) if get => sale_document(&call).await,
            (Some("room"), None, ..) if get => Box::pin(room::ask(&call)).await,
            (Some("room"), None, ..) if post => Box::pin(room::join(&call, &body)).await,
            (Some("orders"), None, ..) if get => Box::pin(own_orders(&call)).await,
            (Some("orders"), Some(id), None, _) if get => Box::pin(own_order(&call, id)).await,
            (Some("orders"), Some(id), Some("cancel"), None) if post => Box::pin(cancel_own(&call, id)).await,
            (None, ..) | (Some("orders"), Some(_), None, _) => Ok(wrong_method("GET")),
            (Some("orders" | "room"), None, ..) => Ok(wrong_method("GET, POST")),
            (Some("orders"), Some(_), Some("cancel"), None) => Ok(wrong_method("POST")),
            _ => Err(no_route()),
        };
        answer.map(Routed::Answered)
    }
}

impl Call<'_> {
    pub async fn sale_and_buyer(&self) -> Result<(Arc<CachedSale>, BuyerId), Problem> {
        let (sale, guard) = (self.shop.cache.find(self.sale).await?, &self.shop.guard);
        let buyer = guard.admit_buyer(guard.tokens.peek(authorization(self.head.headers()))?, self.now).await?;
        Ok((sale, buyer.id))
    }

    /// The sale and the verified buyer, for a request that goes on to a store.
    async fn identify(&self) -> Result<(SaleId, BuyerId), Problem> {
        let (sale, buyer) = self.sale_and_buyer().await?;
        self.shop.guard.admit_to_store(self.now)?;
        Ok((sale.id.clone(), buyer))
    }
}

fn read_purchase<'a>(call: &Call<'a>, body: Result<Bytes, Problem>) -> Result<Box<Purchase<'a>>, Problem> {
    let (headers, body) = (&call.head.headers, PurchaseBody::from_json(&body?)?);
    if body.buyer.is_some() {
        return Err(Problem::invalid("buyer", "the token names the buyer; only the admin port takes this field"));
    }
    let caller = Caller::Token(call.shop.guard.tokens.peek(authorization(headers)));
    purchase::read(call.sale, headers, body, caller, call.now)
}

async fn sale_document(call: &Call<'_>) -> Answer {
    let document = call.shop.cache.find(call.sale).await?.document(call.now);
    let known = header(call.head.headers(), &IF_NONE_MATCH).is_some_and(|tags| lists_etag(tags, &document.etag));
    let mut response = HttpResponse::new(StatusCode::NOT_MODIFIED);
    if !known {
        response = HttpResponse::with_body(StatusCode::OK, BoxBody::new(document.body.clone()));
        response.headers_mut().insert(CONTENT_TYPE, JSON);
    }
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("public, max-age=1"));
    if let Ok(etag) = HeaderValue::from_maybe_shared(document.etag.clone()) {
        response.headers_mut().insert(ETAG, etag);
    }
    Ok(response)
}

async fn own_orders(call: &Call<'_>) -> Answer {
    let paging: Paging = query(call.head)?;
    let (after, limit) = (paging.after::<OrderId>()?, paging.limit()?);
    let (sale, buyer) = call.identify().await?;
    let mut orders = call.shop.own_orders(&sale, &buyer).await?;
    orders.retain(|order| Some(order.id) > after);
    ok(&Page::of(orders, limit, |order| order.id.to_string()))
}

async fn own_order(call: &Call<'_>, id: &str) -> Answer {
    let (sale, buyer) = call.identify().await?;
    let order = call.shop.own_order(&sale, &buyer, id.parse()?).await?;
    let mut response = ok(&order)?;
    if order.status == Status::Queued {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    Ok(response)
}

async fn cancel_own(call: &Call<'_>, id: &str) -> Answer {
    let (sale, buyer) = call.identify().await?;
    ok(&call.shop.cancel_own(&sale, buyer, id.parse()?).await?)
}
