//! The admin port, as an operator or a shop's back end uses it.

use bytes::Bytes;
use reqwest::{
    Method, RequestBuilder, Response,
    header::{ETAG, HeaderValue, IF_MATCH, IF_NONE_MATCH},
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};

use super::{Bill, Error, Purchase, endpoint::Endpoint};
use crate::model::{
    Adjustment, AdjustmentBody, Audit, Block, BlockKind, BuyerId, IssuedPass, ItemId, Notice, OrderFilter, OrderId,
    Page, Paging, PaymentOutcome, SaleId, SaleSpec, SaleStatus, Stock,
};

#[derive(Clone)]
pub struct Admin {
    endpoint: Endpoint,
    key: SecretString,
}

/// Which state of a sale was read, so that a write can be refused if someone else has changed it since.
pub struct Version(Option<HeaderValue>);

/// What became of a payment notice.
#[derive(Debug, Deserialize)]
pub struct Paid {
    pub outcome: PaymentOutcome,
}

/// An answer that is read piece by piece.
pub struct Download<'a> {
    endpoint: &'a Endpoint,
    response: Response,
}

impl Download<'_> {
    /// `None` only at the true end: an answer that is cut short is an error.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        self.response.chunk().await.map_err(|cause| self.endpoint.unanswered(cause))
    }
}

impl Admin {
    pub fn new(url: &str, key: SecretString) -> Result<Self, Error> {
        Ok(Self { endpoint: Endpoint::new(url)?, key })
    }

    pub async fn sales(&self) -> Result<Vec<SaleStatus>, Error> {
        self.all(&["sales"]).await
    }

    pub async fn sale(&self, sale: &SaleId) -> Result<(SaleStatus, Version), Error> {
        let response = self.endpoint.send(self.request(Method::GET, &["sales", sale])?).await?;
        let version = Version(response.headers().get(ETAG).cloned());
        Ok((self.endpoint.read(response).await?, version))
    }

    /// Replaces only the version that was `read`, and with none only creates.
    pub async fn put_sale(&self, sale: &SaleId, spec: &SaleSpec, read: Option<Version>) -> Result<SaleStatus, Error> {
        let request = self.request(Method::PUT, &["sales", sale])?.json(spec);
        let request = match read {
            Some(Version(Some(tag))) => request.header(IF_MATCH, tag),
            Some(Version(None)) => request,
            None => request.header(IF_NONE_MATCH, "*"),
        };
        self.endpoint.call(request).await
    }

    pub async fn delete_sale(&self, sale: &SaleId) -> Result<(), Error> {
        self.endpoint.send(self.request(Method::DELETE, &["sales", sale])?).await.map(drop)
    }

    pub async fn set_paused(&self, sale: &SaleId, paused: bool) -> Result<SaleStatus, Error> {
        let action = if paused { "pause" } else { "resume" };
        self.endpoint.call(self.request(Method::POST, &["sales", sale, action])?).await
    }

    pub async fn stock(&self, sale: &SaleId) -> Result<Stock, Error> {
        self.get(&["sales", sale, "stock"]).await
    }

    pub async fn audit(&self, sale: &SaleId) -> Result<Audit, Error> {
        self.get(&["sales", sale, "audit"]).await
    }

    pub async fn adjust(
        &self,
        sale: &SaleId,
        item: &ItemId,
        key: &str,
        body: &AdjustmentBody,
    ) -> Result<Adjustment, Error> {
        let request = self.request(Method::POST, &["sales", sale, "items", item, "adjustments"])?;
        self.endpoint.call(request.header("Idempotency-Key", key).json(body)).await
    }

    /// The purchase's body names the buyer.
    pub async fn buy(&self, sale: &SaleId, purchase: Purchase<'_>) -> Result<Bill, Error> {
        self.endpoint.call(purchase.fill(self.request(Method::POST, &["sales", sale, "orders"])?)).await
    }

    pub async fn issue_pass(&self, sale: &SaleId, buyer: &BuyerId) -> Result<String, Error> {
        let request = self.request(Method::POST, &["sales", sale, "passes"])?.json(&json!({"buyer": buyer}));
        Ok(self.endpoint.call::<IssuedPass>(request).await?.pass)
    }

    pub async fn bill(&self, sale: &SaleId, order: OrderId) -> Result<Bill, Error> {
        self.get(&["sales", sale, "orders", &order.to_string()]).await
    }

    pub async fn pay(&self, sale: &SaleId, order: OrderId, notice: &Notice) -> Result<Paid, Error> {
        let request = self.request(Method::POST, &["sales", sale, "orders", &order.to_string(), "payments"])?;
        self.endpoint.call(request.json(notice)).await
    }

    /// One page of orders, each exactly as the API spells it.
    pub async fn orders(
        &self,
        sale: &SaleId,
        filter: &OrderFilter,
        after: Option<String>,
    ) -> Result<Page<Box<RawValue>>, Error> {
        let request = self.request(Method::GET, &["sales", sale, "orders"])?;
        self.endpoint.call(request.query(filter).query(&full_page(after))).await
    }

    pub async fn orders_csv(&self, sale: &SaleId, filter: &OrderFilter) -> Result<Download<'_>, Error> {
        let request = self.request(Method::GET, &["sales", sale, "orders.csv"])?.query(filter);
        Ok(Download { endpoint: &self.endpoint, response: self.endpoint.send(request).await? })
    }

    pub async fn blocks(&self, list: BlockKind) -> Result<Vec<Block>, Error> {
        self.all(&["blocklist", list.as_str()]).await
    }

    pub async fn block(&self, list: BlockKind, value: &str, reason: Option<&str>) -> Result<Block, Error> {
        let request = self.request(Method::PUT, &["blocklist", list.as_str(), value])?;
        self.endpoint.call(request.json(&json!({"reason": reason}))).await
    }

    pub async fn unblock(&self, list: BlockKind, value: &str) -> Result<(), Error> {
        self.endpoint.send(self.request(Method::DELETE, &["blocklist", list.as_str(), value])?).await.map(drop)
    }

    fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Error> {
        Ok(self.endpoint.request(method, &[&["admin", "v1"], path].concat())?.bearer_auth(self.key.expose_secret()))
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Error> {
        self.endpoint.call(self.request(Method::GET, path)?).await
    }

    async fn all<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Vec<T>, Error> {
        let (mut all, mut after) = (Vec::new(), None);
        loop {
            let page: Page<T> = self.endpoint.call(self.request(Method::GET, path)?.query(&full_page(after))).await?;
            all.extend(page.data);
            after = page.next;
            if after.is_none() {
                return Ok(all);
            }
        }
    }
}

fn full_page(after: Option<String>) -> Paging {
    Paging { after, limit: Some(Paging::MAX_LIMIT) }
}
