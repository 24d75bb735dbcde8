//! One port of a deployment: builds its URLs, bounds every wait, and turns problem documents into errors.

use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, Response, header::RETRY_AFTER, redirect};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use super::Error;
use crate::{config::client_for, model::Code};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Between two reads, not for a whole answer, so that a long export is not cut. An audit is silent while it counts.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(super) struct Endpoint {
    http: Client,
    base: Url,
}

impl Endpoint {
    pub fn new(base: &str) -> Result<Self, Error> {
        let base = Url::parse(base)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| Error::Unusable(format!("{base:?} is not a URL such as http://127.0.0.1:8081")))?;
        // A redirect would turn a POST into a GET and make a change that never happened look done.
        let http = client_for(&base)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .read_timeout(SILENCE_LIMIT);
        let http = http.build().map_err(|cause| Error::Unusable(format!("cannot set up TLS: {cause:?}")))?;
        Ok(Self { http, base })
    }

    /// Each segment is percent-encoded, so an id can never reach another route.
    pub fn request(&self, method: Method, segments: &[&str]) -> Result<RequestBuilder, Error> {
        if let Some(segment) = segments.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
            return Err(Error::Unusable(format!("the id {segment:?} cannot be part of a URL")));
        }
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(segments);
        Ok(self.http.request(method, url))
    }

    /// Sends the request and gives back only a 2xx answer.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        #[derive(Deserialize)]
        struct Document {
            code: Code,
            detail: String,
        }

        let response = request.send().await.map_err(|cause| self.unanswered(cause))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let retry_after = retry_after(&response);
        let Document { code, detail } = self.read(response).await?;
        Err(Error::Refused { code, detail, retry_after })
    }

    pub async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T, Error> {
        let status = response.status().as_u16();
        let body = response.bytes().await.map_err(|cause| self.unanswered(cause))?;
        serde_json::from_slice(&body).map_err(|_| Error::Foreign { origin: self.origin(), status })
    }

    pub async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        self.read(self.send(request).await?).await
    }

    pub fn unanswered(&self, cause: reqwest::Error) -> Error {
        if cause.is_builder() {
            return Error::Unusable("a key holds a character that cannot be sent in a header".into());
        }
        Error::Unanswered { origin: self.origin(), cause: cause.without_url() }
    }

    fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}

pub(super) fn retry_after(response: &Response) -> Option<Duration> {
    let seconds: u16 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}
