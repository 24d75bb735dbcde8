//! The admin calls that scenarios set up and check with.

use std::{sync::LazyLock, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::bench::wait;

pub const ADMIN_KEY: &str = "benchmark-admin-key-0123456789abcdef";

pub static HTTP: LazyLock<Client> = LazyLock::new(|| {
    #[expect(deprecated, reason = "ring is the project's one crypto provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .tls_certs_only([])
        .no_proxy()
        .timeout(Duration::from_secs(180))
        .build()
        .expect("the options are valid")
});

/// Holds the admin port's URL. Paths start after `/admin/v1`.
pub struct Admin(pub String);

impl Admin {
    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(wait(send(self.request(Method::GET, path))?.json())?)
    }

    pub fn put(&self, path: &str, body: &Value) -> Result<()> {
        Ok(wait(send(self.request(Method::PUT, path).json(body))?.bytes()).map(drop)?)
    }

    pub fn restock(&self, sale: &str, item: &str, units: usize) -> Result<()> {
        let request = self.request(Method::POST, &format!("/sales/{sale}/items/{item}/adjustments"));
        let request = request.header("Idempotency-Key", rand::random::<u64>());
        Ok(wait(send(request.json(&json!({"delta": units, "reason": "benchmark"})))?.bytes()).map(drop)?)
    }

    /// One figure of `/stock`, such as `queued`, for each item.
    pub fn stock(&self, sale: &str, figure: &str) -> Result<Vec<u64>> {
        let stock = self.get(&format!("/sales/{sale}/stock"))?;
        let figures =
            stock["items"].as_array().and_then(|items| items.iter().map(|item| item[figure].as_u64()).collect());
        figures.with_context(|| format!("no {figure} in {stock}"))
    }

    pub fn audit(&self, sale: &str) -> Result<()> {
        let audit = self.get(&format!("/sales/{sale}/audit"))?;
        ensure!(audit["ok"] == true, "the audit of {sale} does not hold: {audit}");
        Ok(())
    }

    /// Downloads the CSV export and counts its lines.
    pub fn export(&self, sale: &str) -> Result<usize> {
        let mut response = send(self.request(Method::GET, &format!("/sales/{sale}/orders.csv")))?;
        let mut lines = 0;
        while let Some(chunk) = wait(response.chunk())? {
            lines += chunk.iter().filter(|&&byte| byte == b'\n').count();
        }
        Ok(lines)
    }

    pub fn metrics(&self) -> Result<String> {
        Ok(wait(send(HTTP.get(format!("{}/metrics", self.0)))?.text())?)
    }

    pub fn counter(&self, name: &str) -> Result<u64> {
        let metrics = self.metrics()?;
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        value.with_context(|| format!("there is no metric {name}"))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        HTTP.request(method, format!("{}/admin/v1{path}", self.0)).bearer_auth(ADMIN_KEY)
    }
}

/// Fails, with the answer's body, on any status but 2xx.
pub fn send(request: RequestBuilder) -> Result<Response> {
    let response = wait(async { request.send().await })?;
    let (status, url) = (response.status(), response.url().clone());
    ensure!(status.is_success(), "{url} answered {status}: {}", wait(response.text())?);
    Ok(response)
}
