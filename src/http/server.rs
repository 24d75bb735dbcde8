//! Binds and runs the two HTTP servers.

use std::{
    net::{SocketAddr, TcpListener},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use actix_http::{Request, Response, ServiceConfigBuilder, body::BoxBody};
use actix_web::{
    dev::{Server, fn_service},
    http::header::HeaderName,
};
use anyhow::Context;
use tokio::net::{TcpSocket, TcpStream};

use super::{Lifecycle, admin, connection::Connection, cors::Cors, public::Public};
use crate::{
    config::{Http, Role},
    shop::Shop,
};

/// A crowd connects in the same second. The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 16_384;
/// How long requests in flight may take once the servers stop.
const FINISH_S: u64 = 5;
/// An export or an audit keeps one of them busy, and payments go on in the others.
const ADMIN_WORKERS: std::ops::RangeInclusive<usize> = 2..=4;

/// Each serves while it is awaited, and handles no signal.
pub struct Servers {
    pub public: Server,
    pub admin: Server,
}

pub fn bind(settings: &Http, role: Role, shop: Arc<Shop>, lifecycle: Arc<Lifecycle>) -> anyhow::Result<Servers> {
    let public = public(settings, role.serves_api().then(|| shop.clone()), lifecycle.clone())?;
    Ok(Servers { public, admin: admin(settings, shop, lifecycle)? })
}

fn public(settings: &Http, shop: Option<Arc<Shop>>, lifecycle: Arc<Lifecycle>) -> anyhow::Result<Server> {
    let address_header: HeaderName =
        settings.client_address_header.parse().context("http.client_address_header is not a header name")?;
    let cors = Cors::new(&settings.cors_origins);
    let worker_count = if shop.is_some() { settings.workers } else { 1 };
    start_server(listen("http.listen", settings.listen)?, worker_count, settings.keep_alive, move || {
        let (shop, lifecycle) = (shop.as_deref().map(Shop::for_worker), lifecycle.clone());
        let public = Public { shop, lifecycle, address_header: address_header.clone(), cors: cors.clone() };
        async move |request, connection: &mut Connection| public.answer(request, connection).await.into()
    })
}

fn admin(settings: &Http, shop: Arc<Shop>, lifecycle: Arc<Lifecycle>) -> anyhow::Result<Server> {
    let worker_count = settings.workers.clamp(*ADMIN_WORKERS.start(), *ADMIN_WORKERS.end());
    start_server(listen("http.admin_listen", settings.admin_listen)?, worker_count, settings.keep_alive, move || {
        let router = admin::Router::new(shop.for_worker(), lifecycle.clone());
        async move |request, connection: &mut Connection| router.handle_request(request, connection).await.into()
    })
}

/// Calls `create_handler` once on each worker thread.
fn start_server<Handler: AsyncFn(Request, &mut Connection) -> Response<BoxBody> + 'static>(
    listener: TcpListener,
    worker_count: usize,
    keep_alive: Duration,
    create_handler: impl Fn() -> Handler + Clone + Send + 'static,
) -> anyhow::Result<Server> {
    let server = Server::build().workers(worker_count);
    let stop = server.graceful_shutdown_signal();
    let create_service = move || {
        let config = ServiceConfigBuilder::new().keep_alive(keep_alive.into()).build();
        let shared = Rc::new((create_handler(), config, stop.clone()));
        fn_service(move |socket: TcpStream| {
            let shared = shared.clone();
            async move {
                let (handler, config, stop) = &*shared;
                Connection::new(socket, config.clone())?.serve(stop.notified(), handler).await
            }
        })
    };
    Ok(server.shutdown_timeout(FINISH_S).disable_signals().listen("http", listener, create_service)?.run())
}

fn listen(setting: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)?.into_std()
    };
    let listener = bind().with_context(|| format!("{setting}: cannot listen on {address}"))?;
    tracing::info!(port = setting, address = %listener.local_addr()?, "listening");
    Ok(listener)
}
