//! The baselines on Doorbuster's own stack, actix-web and fred with pipelining. None checks a token or parses a body;
//! the Idempotency-Key stands for the buyer.

use std::{error::Error, net::SocketAddr, time::Duration};

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, http::StatusCode, web};
use anyhow::Result;
use fred::{cmd, prelude::*, types::FromValue, util::sha1_hash};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

pub const DEDUCT: &str = include_str!("deduct.lua");
const UNLOCK: &str = include_str!("unlock.lua");

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Flow {
    /// Reads the body and answers a constant.
    Bare,
    Textbook,
    /// A buyer who finds the lock taken is refused, unless buyers wait for it.
    Lock {
        wait: bool,
    },
    Split,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub flow: Flow,
    pub listen: SocketAddr,
    /// The stock's servers, then the lock's.
    pub redis: Vec<String>,
}

struct Shop {
    flow: Flow,
    redis: Vec<Client>,
    deduct: String,
    unlock: String,
    line: Mutex<()>,
}

pub fn serve(plan: &str) -> Result<()> {
    let Plan { flow, listen, redis } = serde_json::from_str(plan)?;
    let server = HttpServer::new(move || {
        let redis = redis.clone();
        let handler = match flow {
            Flow::Bare => web::to(async |_: web::Bytes| answer(StatusCode::OK)),
            _ => web::to(buy),
        };
        // Connecting on the worker keeps the clients' tasks on its thread.
        App::new().data_factory(move || Shop::connect(flow, redis.clone())).default_service(handler)
    });
    let server = server.workers(1).backlog(4096).tcp_nodelay(true).keep_alive(Duration::from_secs(75));
    Ok(actix_web::rt::System::new().block_on(server.bind(listen)?.run())?)
}

fn answer(status: StatusCode) -> HttpResponse {
    HttpResponse::build(status).content_type("application/json").body(r#"{"status":"answered"}"#)
}

async fn buy(request: HttpRequest, shop: web::Data<Shop>, _: web::Bytes) -> Result<HttpResponse, Box<dyn Error>> {
    let buyer = request.headers().get("idempotency-key").ok_or("no Idempotency-Key")?.to_str()?;
    let granted = match shop.flow {
        Flow::Bare | Flow::Textbook => shop.textbook(buyer).await?,
        Flow::Lock { wait } => shop.under_lock(buyer, wait).await?,
        Flow::Split => shop.split(buyer).await?,
    };
    Ok(answer(if granted { StatusCode::ACCEPTED } else { StatusCode::CONFLICT }))
}

impl Shop {
    async fn connect(flow: Flow, urls: Vec<String>) -> FredResult<Self> {
        let mut redis = Vec::new();
        for url in urls {
            let mut builder = Builder::from_config(Config::from_url(&url)?);
            let client = builder.with_connection_config(|config| config.tcp.nodelay = Some(true)).build()?;
            client.init().await?;
            for script in [DEDUCT, UNLOCK] {
                client.script_load::<(), _>(script).await?;
            }
            redis.push(client);
        }
        Ok(Self { flow, redis, deduct: sha1_hash(DEDUCT), unlock: sha1_hash(UNLOCK), line: Mutex::new(()) })
    }

    /// A Redis Stream stands in for the broker, and is cheaper than any real one.
    async fn textbook(&self, buyer: &str) -> FredResult<bool> {
        let (redis, mark) = (&self.redis[0], format!("queued:{buyer}"));
        if call::<i64>(redis, "GET", &["stock"]).await? <= 0
            || call::<Option<String>>(redis, "GET", &[&mark]).await?.is_some()
            || call::<i64>(redis, "DECR", &["stock"]).await? < 0
        {
            return Ok(false);
        }
        call::<()>(redis, "XADD", &["queue", "*", "buyer", buyer]).await?;
        call::<()>(redis, "SET", &[&mark, "1"]).await?;
        Ok(true)
    }

    /// The lock covers only the check and the deduction; a sold-out answer and the send need none.
    async fn under_lock(&self, buyer: &str, wait: bool) -> FredResult<bool> {
        let (redis, locks) = (&self.redis[0], &self.redis[1]);
        if call::<i64>(redis, "GET", &["stock"]).await? <= 0 {
            return Ok(false);
        }
        // Waiting in line here, with no polling and no other process to contend with, is the lock's best case.
        let turn = if wait { Some(self.line.lock().await) } else { None };
        if call::<Option<String>>(locks, "SET", &["lock", buyer, "NX", "PX", "5000"]).await?.is_none() {
            return Ok(false);
        }
        let granted =
            call::<i64>(redis, "GET", &["stock"]).await? > 0 && call::<i64>(redis, "DECR", &["stock"]).await? >= 0;
        locks.evalsha::<(), _, _, _>(&self.unlock, "lock", buyer).await?;
        drop(turn);
        if granted {
            call::<()>(redis, "XADD", &["queue", "*", "buyer", buyer]).await?;
        }
        Ok(granted)
    }

    /// A buyer always meets the same node, since only that node can hold them to their limit.
    async fn split(&self, buyer: &str) -> FredResult<bool> {
        let node = &self.redis[xxh3_64(buyer.as_bytes()) as usize % self.redis.len()];
        Ok(node.evalsha::<String, _, _, _>(&self.deduct, vec!["stock", "buyers", "queue"], buyer).await? == "queued")
    }
}

async fn call<R: FromValue>(redis: &Client, command: &'static str, arguments: &[&str]) -> FredResult<R> {
    redis.custom(cmd!(command), arguments.to_vec()).await
}
