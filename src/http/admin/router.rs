//! Routes a request on the admin port: to the API by its path pattern, else to the probes, metrics and pages.

use std::{rc::Rc, sync::Arc};

use actix_http::Request;
use actix_web::{
    HttpResponse,
    dev::{Path, RequestHead, ResourceDef, Url},
    http::Method,
};

use super::call::{Route, dispatch_request};
use crate::{
    http::{
        Lifecycle,
        answer::{Answer, refuse, wrong_method},
        connection::Connection,
        health::render_metrics,
        pages,
        request::read_body,
        watch::Watch,
    },
    model::MAX_BODY_BYTES,
    shop::Shop,
};

/// One HTTP worker's router.
pub struct Router {
    shop: Rc<Shop>,
    lifecycle: Arc<Lifecycle>,
    resources: Vec<(ResourceDef, Vec<Route>)>,
}

impl Router {
    pub fn new(shop: Shop, lifecycle: Arc<Lifecycle>) -> Self {
        let resources = super::table().into_iter().map(|(pattern, routes)| (ResourceDef::new(pattern), routes));
        Self { shop: Rc::new(shop), lifecycle, resources: resources.collect() }
    }

    pub async fn handle_request(&self, request: Request, connection: &mut Connection) -> HttpResponse {
        let mut path = Path::new(Url::new(request.uri().clone()));
        let Some((resource, routes)) =
            self.resources.iter().find(|(resource, _)| resource.capture_match_info(&mut path))
        else {
            let body = read_body(&request.head().headers, connection.body(), MAX_BODY_BYTES).await;
            return body.and_then(|_| self.handle_unauthenticated(request.head())).unwrap_or_else(refuse);
        };
        let watch = Watch::start(request.head());
        watch.finish(resource.pattern(), dispatch_request(self.shop.clone(), routes, path, request, connection).await)
    }

    fn handle_unauthenticated(&self, head: &RequestHead) -> Answer {
        match head.uri.path() {
            "/metrics" if matches!(head.method, Method::GET | Method::HEAD) => Ok(render_metrics()),
            "/metrics" => Ok(wrong_method("GET")),
            path => self.lifecycle.probe(path).unwrap_or_else(|| pages::admin(head)),
        }
    }
}
