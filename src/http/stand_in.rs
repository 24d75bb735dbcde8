//! A stand-in for a shop's login and checkout. It believes any name and takes no money.
//!
//! Only the demo starts it, on a loopback port of its own. No replica serves these routes.

use std::{io, net::TcpListener, time::Duration};

use actix_web::{
    App, HttpResponse, HttpServer,
    dev::Server,
    http::{StatusCode, header},
    web::{self, Data, Form, Query},
};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use url::Url;

use crate::{
    guard::Signer,
    model::{Buyer, BuyerId, Line, OrderId, PaymentOutcome, SaleId, Status, Timestamp},
};

const PAGE: &str = include_str!("stand_in.html");
const TOKEN_LIFE: Duration = Duration::from_secs(12 * 3600);

/// A call to the admin API, whose client lies above this module.
type OrderCall<T> = Box<dyn Fn(SaleId, OrderId) -> BoxFuture<'static, anyhow::Result<T>> + Send + Sync>;

pub struct StandIn {
    /// The only origins to which a buyer, and so a token, is ever sent.
    pub storefronts: Vec<String>,
    pub signer: Signer,
    pub read: OrderCall<Checkout>,
    pub pay: OrderCall<PaymentOutcome>,
}

pub struct Checkout {
    pub buyer: BuyerId,
    pub status: Status,
    pub lines: Vec<Line>,
}

#[derive(Deserialize)]
struct Back {
    return_to: Url,
}

#[derive(Deserialize)]
struct Basket {
    sale: SaleId,
    order: OrderId,
}

#[derive(Deserialize)]
struct Login {
    name: BuyerId,
}

pub fn serve(listener: TcpListener, shop: StandIn) -> io::Result<Server> {
    let shop = Data::new(shop);
    let app = move || {
        App::new()
            .app_data(shop.clone())
            .service(web::resource("/login").get(login_form).post(log_in))
            .service(web::resource("/checkout").get(checkout_form).post(pay))
    };
    Ok(HttpServer::new(app).workers(1).disable_signals().listen(listener)?.run())
}

async fn login_form(shop: Data<StandIn>, back: Query<Back>) -> HttpResponse {
    if let Some(refusal) = shop.refuse(&back) {
        return refusal;
    }
    let form = r#"<form method="post"><label for="name">Any name will do. Each name is another buyer.</label>
        <input id="name" name="name" required maxlength="60" autofocus autocomplete="off">
        <button>Sign in</button></form>"#;
    page(StatusCode::OK, "Sign in", form)
}

async fn log_in(shop: Data<StandIn>, back: Query<Back>, Form(Login { name }): Form<Login>) -> HttpResponse {
    if let Some(refusal) = shop.refuse(&back) {
        return refusal;
    }
    let token = shop.signer.sign(&Buyer { name: Some(name.to_string()), ..name.into() }, Timestamp::now() + TOKEN_LIFE);
    let mut target = back.into_inner().return_to;
    target.set_fragment(Some(&format!("token={token}")));
    redirect(&target)
}

async fn checkout_form(shop: Data<StandIn>, back: Query<Back>, Query(basket): Query<Basket>) -> HttpResponse {
    if let Some(refusal) = shop.refuse(&back) {
        return refusal;
    }
    let order = match (shop.read)(basket.sale, basket.order).await {
        Ok(order) => order,
        Err(error) => return notice(StatusCode::BAD_GATEWAY, "The order cannot be read", &error.to_string(), &back),
    };
    let lines = order.lines.iter().map(|line| format!("<li>{} × {}</li>", line.quantity, escape(&line.name)));
    let form = format!(
        r#"<p>The order of {} is {}.</p><ul>{}</ul>
        <form method="post"><button autofocus>Pretend to pay</button></form>
        <p><a href="{}">Go back without paying</a></p>"#,
        escape(&order.buyer),
        order.status.as_str(),
        lines.collect::<String>(),
        escape(back.return_to.as_str()),
    );
    page(StatusCode::OK, "Checkout", &form)
}

async fn pay(shop: Data<StandIn>, back: Query<Back>, Query(basket): Query<Basket>) -> HttpResponse {
    if let Some(refusal) = shop.refuse(&back) {
        return refusal;
    }
    match (shop.pay)(basket.sale, basket.order).await {
        Ok(PaymentOutcome::Applied) => redirect(&back.return_to),
        Ok(PaymentOutcome::RefundDue | PaymentOutcome::Refunded) => {
            let text = "This payment could not pay its order. The console lists it as a refund that the shop owes.";
            notice(StatusCode::OK, "Refund due", text, &back)
        }
        Err(error) => notice(StatusCode::BAD_GATEWAY, "The payment has no outcome yet", &error.to_string(), &back),
    }
}

impl StandIn {
    fn refuse(&self, back: &Back) -> Option<HttpResponse> {
        let origin = back.return_to.origin().ascii_serialization().replace("//localhost:", "//127.0.0.1:");
        let text = "<p>return_to must be a page of this demo's storefront.</p>";
        (!self.storefronts.contains(&origin)).then(|| page(StatusCode::BAD_REQUEST, "Not this demo's storefront", text))
    }
}

fn redirect(target: &Url) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((header::LOCATION, target.as_str())).finish()
}

fn notice(status: StatusCode, title: &str, text: &str, back: &Back) -> HttpResponse {
    let link = escape(back.return_to.as_str());
    page(status, title, &format!(r#"<p>{}</p><p><a href="{link}">Back to the sale</a></p>"#, escape(text)))
}

fn page(status: StatusCode, title: &str, html: &str) -> HttpResponse {
    HttpResponse::build(status)
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .insert_header((header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'"))
        .body(PAGE.replace("{title}", title).replace("{content}", html))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
