//! The public port, as a buyer with a token uses it.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Bill, Error,
    endpoint::{Endpoint, retry_after},
};
use crate::model::{ItemId, PurchaseBody, RoomStatus, SaleId};

#[derive(Clone)]
pub struct Public(Endpoint);

impl Public {
    pub fn new(url: &str) -> Result<Self, Error> {
        Endpoint::new(url).map(Self)
    }

    /// Succeeds once this replica knows the sale.
    pub async fn find(&self, sale: &SaleId) -> Result<(), Error> {
        self.0.call::<IgnoredAny>(self.0.request(Method::GET, &["v1", "sales", sale])?).await.map(drop)
    }

    pub async fn buy(&self, sale: &SaleId, token: &str, purchase: Purchase<'_>) -> Result<Bill, Error> {
        let request = self.0.request(Method::POST, &["v1", "sales", sale, "orders"])?;
        self.0.call(purchase.fill(request.bearer_auth(token))).await
    }

    /// Joins the room, or with a ticket asks about the place. Also gives the time to wait before asking again.
    pub async fn queue(
        &self,
        sale: &SaleId,
        token: &str,
        item: &ItemId,
        ticket: Option<&str>,
    ) -> Result<(RoomStatus, Option<Duration>), Error> {
        let path = ["v1", "sales", sale, "room"];
        let request = match ticket {
            None => self.0.request(Method::POST, &path)?.json(&json!({"item": item})),
            Some(ticket) => self.0.request(Method::GET, &path)?.query(&[("ticket", ticket)]),
        };
        let response = self.0.send(request.bearer_auth(token)).await?;
        let wait = retry_after(&response);
        Ok((self.0.read(response).await?, wait))
    }
}

/// All that must stay the same when a purchase is sent again.
#[derive(Clone, Copy)]
pub struct Purchase<'a> {
    pub key: &'a str,
    pub pass: Option<&'a str>,
    pub body: &'a PurchaseBody,
}

impl Purchase<'_> {
    pub(super) fn fill(self, request: RequestBuilder) -> RequestBuilder {
        let request = request.header("Idempotency-Key", self.key).json(self.body);
        match self.pass {
            Some(pass) => request.header("Purchase-Pass", pass),
            None => request,
        }
    }
}
