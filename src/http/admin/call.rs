//! What every admin route has in common: the key, the method and the query are checked, and the body is read.

use std::{cell::OnceCell, rc::Rc, str::FromStr};

use actix_http::Request;
use actix_web::{
    dev::{Path, Url},
    http::Method,
};
use bytes::Bytes;
use futures_util::{FutureExt, future::LocalBoxFuture};

use crate::{
    guard::Scope,
    http::{
        answer::{Answer, wrong_method},
        connection::Connection,
        openapi::Operation,
        request::{authorization, read_body},
    },
    model::{MAX_BODY_BYTES, Problem, SaleId},
    shop::Shop,
};

/// A sale of thousands of items. An edit sends MySQL six times as much, and MariaDB takes 16 MiB by default.
const MAX_PUT_BYTES: usize = 2 * 1024 * 1024;

pub struct Call {
    pub shop: Rc<Shop>,
    pub request: Request,
    pub body: Bytes,
    path: Vec<(String, String)>,
}

impl Call {
    /// The percent-decoded `{name}` of the route.
    pub fn text(&self, name: &str) -> &str {
        self.path.iter().find(|(found, _)| found == name).map_or("", |(_, value)| value)
    }

    pub fn param<T: FromStr<Err = Problem>>(&self, name: &str) -> Result<T, Problem> {
        self.text(name).parse()
    }

    /// An id that no sale can have is simply not found.
    pub fn sale(&self) -> Result<SaleId, Problem> {
        self.param("sale").map_err(|_| Problem::sale_not_found())
    }
}

pub struct Route {
    pub method: Method,
    pub scope: Scope,
    pub describe: fn() -> Operation,
    handler: Box<dyn Fn(Call) -> LocalBoxFuture<'static, Answer>>,
    /// The query parameters that `describe` declares, computed on first use.
    query_names: OnceCell<Vec<String>>,
}

impl Route {
    /// Rejects a parameter that the route does not declare. Ignored, a misspelt `status=paid` would have unpaid
    /// orders shipped.
    fn validate_query(&self, query: &str) -> Result<(), Problem> {
        for (name, _) in url::form_urlencoded::parse(query.as_bytes()) {
            let declared = self.query_names.get_or_init(|| (self.describe)().get_query_names());
            if !declared.iter().any(|declared_name| *declared_name == name) {
                let accepted = if declared.is_empty() { "none".into() } else { declared.join(", ") };
                let detail = format!("unknown query parameter; this route accepts {accepted}");
                return Err(Problem::invalid(format_args!("{name:.64}"), detail));
            }
        }
        Ok(())
    }
}

pub fn on<F: Future<Output = Answer> + 'static>(
    method: Method,
    scope: Scope,
    handler: fn(Call) -> F,
    describe: fn() -> Operation,
) -> Route {
    Route {
        method,
        scope,
        describe,
        handler: Box::new(move |call| handler(call).boxed_local()),
        query_names: OnceCell::new(),
    }
}

/// Runs the one of `routes` that has the request's method. `path` holds the parameters of their common pattern.
pub async fn dispatch_request(
    shop: Rc<Shop>,
    routes: &[Route],
    path: Path<Url>,
    request: Request,
    connection: &mut Connection,
) -> Answer {
    let head = request.head();
    let method = if head.method == Method::HEAD { &Method::GET } else { &head.method };
    let route = routes.iter().find(|route| route.method == method);
    let scope = route.map_or(Scope::Read, |route| route.scope);
    let allowed = shop.guard.admin_keys.check(authorization(&head.headers), scope);
    let limit = if allowed.is_ok() && method == Method::PUT { MAX_PUT_BYTES } else { MAX_BODY_BYTES };
    let body = read_body(&head.headers, connection.body(), limit).await;
    allowed?;
    let Some(route) = route else {
        return Ok(wrong_method(&routes.iter().map(|route| route.method.as_str()).collect::<Vec<_>>().join(", ")));
    };
    let body = body?;
    route.validate_query(head.uri.query().unwrap_or_default())?;
    let values: Vec<String> = path.load().map_err(|error| Problem::invalid("path", error))?;
    let path = path.iter().map(|(name, _)| name.to_owned()).zip(values).collect();
    (route.handler)(Call { shop, request, body, path }).await
}
