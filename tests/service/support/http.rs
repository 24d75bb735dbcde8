//! One HTTP request and its answer, as plain JSON, so that tests see the wire and not the service's types.

use std::fmt;
use std::ops::Index;

use futures_util::future::BoxFuture;
use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Client, Method, RequestBuilder};

use super::*;

pub fn client() -> Client {
    #[expect(deprecated, reason = "ring is the project's one crypto provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // With no roots the client skips reading the machine's certificates, which is slow in a debug build.
    let builder = Client::builder().tls_certs_only([]).no_proxy().redirect(reqwest::redirect::Policy::none());
    builder.timeout(PATIENCE).build().unwrap()
}

/// A request, sent by `.await`. A later header replaces an earlier one of its name.
#[must_use]
pub struct Call(RequestBuilder);

impl Call {
    pub fn new(client: &Client, method: Method, url: &str) -> Self {
        Self(client.request(method, url))
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        let header = (HeaderName::try_from(name).unwrap(), value.parse().unwrap());
        Self(self.0.headers(HeaderMap::from_iter([header])))
    }

    pub fn bearer(self, credential: &str) -> Self {
        self.header("authorization", &format!("Bearer {credential}"))
    }

    pub fn buyer(self, buyer: &str) -> Self {
        self.bearer(&token(buyer))
    }

    /// The `Idempotency-Key`.
    pub fn key(self, key: &str) -> Self {
        self.header("idempotency-key", key)
    }

    pub fn respond_async(self) -> Self {
        self.header("prefer", "respond-async")
    }

    pub fn json(self, body: Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    pub fn body(self, body: impl Into<reqwest::Body>) -> Self {
        Self(self.0.body(body))
    }

    /// For a request that may get no answer.
    pub async fn try_send(self) -> reqwest::Result<Reply> {
        let response = self.0.send().await?;
        let (url, status, headers) =
            (response.url().to_string(), response.status().as_u16(), response.headers().clone());
        let text = String::from_utf8_lossy(&response.bytes().await?).into_owned();
        Ok(Reply { url, status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text })
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.try_send().await.expect("the request got no answer") })
    }
}

#[derive(Clone)]
pub struct Reply {
    pub url: String,
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if the answer is not JSON.
    pub body: Value,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Self {
        assert_eq!((self.status, self.code()), (status, code), "{self:?}");
        self
    }

    /// The problem's code; empty if this is no problem document.
    pub fn code(&self) -> &str {
        self.body["code"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn id(&self) -> String {
        self.body["id"].as_str().unwrap_or_else(|| panic!("no id in {self:?}")).to_owned()
    }

    /// Empty if the header is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Index<&str> for Reply {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.body[field]
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {}: {:.2000}", self.status, self.url, self.text)
    }
}
