//! What the demo leaves running: an open sale, and a stand-in for the shop that signs buyers in and takes payment.

use std::{fmt, net::TcpListener, time::Duration};

use anyhow::Result;
use futures_util::FutureExt;
use serde::Serialize;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::Fleet;
use crate::{
    client::Admin,
    http::stand_in::{self, Checkout, StandIn},
    model::{Notice, OrderId, PaymentOutcome, SaleId, SaleSpec, Timestamp},
};

const SALE: &str = "open-house";
const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Showroom {
    pub pages: Pages,
    _shop: AbortOnDropHandle<std::io::Result<()>>,
}

/// The key, the secret and the stores belong to this run alone and listen only on loopback.
#[derive(Serialize)]
pub struct Pages {
    storefront: String,
    admin_url: String,
    admin_key: String,
    buyer_secret: String,
    stand_in_shop: String,
    public_urls: Vec<String>,
    admin_urls: Vec<String>,
    redis_url: String,
    mysql_url: String,
}

impl Showroom {
    pub async fn open(fleet: &Fleet) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let shop_url = format!("http://{}", listener.local_addr()?);
        fleet.admin()?.put_sale(&SALE.parse()?, &spec(&shop_url)?, None).await?;
        let public_urls: Vec<_> = fleet.replicas.iter().map(|replica| replica.url()).collect();
        let (reader, payer) = (fleet.admin()?, fleet.admin()?);
        let shop = StandIn {
            storefronts: public_urls.clone(),
            signer: fleet.signer()?,
            read: Box::new(move |sale, order| read(reader.clone(), sale, order).boxed()),
            pay: Box::new(move |sale, order| pay(payer.clone(), sale, order).boxed()),
        };
        let pages = Pages {
            storefront: format!("{}/sales/{SALE}", public_urls[0]),
            admin_url: fleet.replicas[0].admin_url(),
            admin_key: fleet.admin_key.clone(),
            buyer_secret: fleet.buyer_secret.clone(),
            stand_in_shop: shop_url,
            public_urls,
            admin_urls: fleet.replicas.iter().map(|replica| replica.admin_url()).collect(),
            redis_url: fleet.redis.url(),
            mysql_url: fleet.mysql.url(),
        };
        Ok(Self { pages, _shop: AbortOnDropHandle::new(tokio::spawn(stand_in::serve(listener, shop)?)) })
    }
}

async fn read(admin: Admin, sale: SaleId, order: OrderId) -> Result<Checkout> {
    let bill = admin.bill(&sale, order).await?;
    Ok(Checkout { buyer: bill.buyer, status: bill.status, lines: bill.items.lines().to_vec() })
}

/// As a real shop must, it takes the amount from the order and never from the browser.
async fn pay(admin: Admin, sale: SaleId, order: OrderId) -> Result<PaymentOutcome> {
    let bill = admin.bill(&sale, order).await?;
    let reference = format!("stand-in-{order}").parse()?;
    let notice = Notice {
        reference,
        amount: bill.amount,
        currency: bill.currency,
        discount: None,
        subtotal: Some(bill.amount),
        address: None,
    };
    Ok(admin.pay(&sale, order, &notice).await?.outcome)
}

fn spec(shop_url: &str) -> Result<SaleSpec> {
    let body = json!({
        "name": "Open house",
        "currency": "EUR",
        "starts_at": Timestamp::now(),
        "ends_at": Timestamp::now() + LIFE,
        "payment_window_s": 120,
        "limit_per_buyer": 2,
        "login_url": format!("{shop_url}/login"),
        "checkout_url": format!("{shop_url}/checkout"),
        "items": [
            {"id": "jacket", "name": "Field jacket", "price": 18900, "stock": 40,
             "description": "Waxed cotton, with a numbered label."},
            {"id": "record", "name": "Live record", "price": 3450, "stock": 3,
             "description": "One of three test pressings."},
            {"id": "poster", "name": "Signed poster", "price": 6000, "stock": 1,
             "description": "There is only one. Order it without paying, and watch it come back."},
        ],
    });
    Ok(SaleSpec::from_json(body.to_string().as_bytes())?)
}

impl fmt::Display for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { storefront, admin_url, admin_key, buyer_secret, .. } = self;
        writeln!(f, "A sale is open. Buy in the storefront, where a stand-in shop does login and payment.")?;
        writeln!(f, "  Storefront  {storefront}")?;
        writeln!(f, "  Console     {admin_url}/   key: {admin_key}")?;
        writeln!(f, "  API         {admin_url}/docs")?;
        writeln!(f, "\nFor commands such as `doorbuster sale show {SALE}`, in another terminal:")?;
        writeln!(f, "  export DOORBUSTER_URL={admin_url} DOORBUSTER_KEY={admin_key}")?;
        writeln!(f, "  export DOORBUSTER_AUTH__BUYER_SECRET={buyer_secret}")?;
        write!(f, "\nCtrl-C stops everything and removes its data.")
    }
}
