//! The only wiring: builds a replica for its role, runs it, and stops it in order.

mod redis_check;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    cache::Cache,
    config::{Role, Settings},
    guard::Guard,
    http::{self, Lifecycle, Phase},
    mysql::{MigrationError, Mysql},
    redis::{Redis, Signal, Stored},
    shop::Shop,
    sync::Stores,
    telemetry::Health,
    workers::{self, Admission, Expiry, Heartbeat, Keepers, ServerCheck, Webhooks},
};
use redis_check::RedisCheck;

const RETRY_START: Duration = Duration::from_millis(250);
/// How long the workers get to release their locks.
const WORKERS_STOP: Duration = Duration::from_secs(2);

/// Returns the names of the migrations that it ran.
pub async fn migrate(settings: &Settings) -> anyhow::Result<Vec<&'static str>> {
    Ok(verify_and_migrate(&Mysql::new(&settings.mysql)?).await?)
}

async fn verify_and_migrate(mysql: &Mysql) -> Result<Vec<&'static str>, MigrationError> {
    mysql.verify_server_at_start().await?;
    mysql.migrate().await
}

/// Runs one replica until SIGTERM or SIGINT.
pub async fn serve(settings: Settings, role: Role) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stores = Stores::new(Redis::new(&settings)?, Mysql::new(&settings.mysql)?);
    let cache = Arc::new(Cache::new(stores.redis.clone(), stores.mysql.clone(), settings.cache.refresh));
    let shop = Arc::new(Shop::new(stores, cache, Arc::new(Guard::new(&settings)?), &settings));
    let lifecycle = Arc::new(Lifecycle::starting());

    // The ports open first, so that liveness is answered while MySQL is awaited.
    let servers = http::bind(&settings.http, role, shop.clone(), lifecycle.clone())?;
    let (public, admin) = (servers.public.handle(), servers.admin.handle());
    let mut serving = tokio::spawn(async { tokio::try_join!(servers.public, servers.admin) });
    let (drain, stop) = (settings.http.drain, CancellationToken::new());
    let mut working = tokio::spawn(work(settings, role, shop, lifecycle.clone(), stop.clone()));

    let drain = tokio::select! {
        _ = terminate.recv() => drain,
        _ = interrupt.recv() => Duration::ZERO,
        failed = &mut working => return failed?,
        failed = &mut serving => return failed?.map(drop).context("an HTTP server failed"),
    };
    tracing::info!(drain_ms = drain.as_millis() as u64, "stopping");
    lifecycle.enter(Phase::Draining);
    let _ = timeout(drain, interrupt.recv()).await;
    // Producers stop before consumers: requests in flight still need their keeper.
    tokio::join!(public.stop(true), admin.stop(true));
    stop.cancel();
    let _ = timeout(WORKERS_STOP, working).await;
    tracing::info!("stopped");
    Ok(())
}

/// Everything behind the ports. It returns only after `stop`, or with an error that waiting cannot mend.
async fn work(
    settings: Settings,
    role: Role,
    shop: Arc<Shop>,
    lifecycle: Arc<Lifecycle>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let (stores, cache) = (&shop.stores, &shop.cache);
    if stop.run_until_cancelled(await_schema(&stores.mysql)).await.transpose()?.is_none() {
        return Ok(());
    }
    let checking = Box::pin(RedisCheck::run_at_startup(&stores.redis, &stores.mysql));
    let Some(redis_check) = stop.run_until_cancelled(checking).await.transpose()? else {
        return Ok(());
    };
    let keepers = Arc::new(Keepers::new(stores.clone(), settings.sync.reconcile));
    let mut duties = JoinSet::new();
    duties.spawn(workers::run(workers::Outcomes::new(stores.redis.clone()), stop.clone()));
    duties.spawn(workers::run(ServerCheck(stores.mysql.clone()), stop.clone()));
    let heartbeat = Heartbeat::new(stores.mysql.clone(), role.serves_api());
    if let Some(reporter) = heartbeat.create_outage_reporter(stores.redis.clone()) {
        duties.spawn(workers::run(reporter, stop.clone()));
    }
    duties.spawn(workers::run(heartbeat, stop.clone()));
    if role.runs_workers() {
        duties.spawn(keepers.clone().run(cache.unsettled(), stop.clone()));
        duties.spawn(workers::follow_binlog(stores.clone(), settings.sync.binlog, stop.clone()));
        duties.spawn(workers::run(Expiry::new(stores.clone()), stop.clone()));
        let admission = Admission { stores: stores.clone(), cache: cache.clone(), rooms: shop.rooms.clone() };
        duties.spawn(workers::run(admission, stop.clone()));
        for receiver in &settings.webhooks {
            duties.spawn(workers::run(Webhooks::new(stores.mysql.clone(), receiver)?, stop.clone()));
        }
    }

    let hear = |signal: Signal| {
        cache.hear(signal);
        keepers.hear(signal);
        if let Signal::Stored(message) = signal
            && let Some((expires_at, ids)) = Stored::read(message)
        {
            stores.waiters.stored(expires_at, ids);
        }
    };
    let following = async {
        tokio::join!(
            stores.redis.listen(hear),
            cache.clone().run(),
            stores.waiters.chase(&stores.mysql),
            shop.guard.tokens.follow_keys(),
            Box::pin(shop.guard.follow_blocklist(&stores.mysql)),
            Box::pin(shop.rooms.follow()),
            become_ready(&shop, &lifecycle),
        )
    };
    tokio::select! {
        biased;
        () = stop.cancelled() => {}
        Some(ended) = duties.join_next() => anyhow::bail!("a background task ended: {ended:?}"),
        Err(error) = Box::pin(redis_check.monitor()) => return Err(error),
        _ = following => {}
    }
    while duties.join_next().await.is_some() {}
    Ok(())
}

/// Migrates, waiting for MySQL if it must.
async fn await_schema(mysql: &Mysql) -> anyhow::Result<()> {
    let health = Health::new("mysql");
    loop {
        match verify_and_migrate(mysql).await {
            Ok(ran) => {
                health.ok();
                ran.iter().for_each(|migration| tracing::info!(migration, "migrated"));
                return Ok(());
            }
            Err(MigrationError::Unreachable(cause)) => {
                health.failed(cause);
                sleep(RETRY_START).await;
            }
            Err(error @ MigrationError::UnsafeServer(_)) => return Err(error).context("mysql.url"),
            Err(refused) => return Err(refused).context("mysql.url: the schema could not be migrated"),
        }
    }
}

async fn become_ready(shop: &Shop, lifecycle: &Lifecycle) {
    while !shop.cache.is_loaded() {
        shop.cache.reread_catalog().await;
    }
    while !(shop.guard.reread_blocklist().await && shop.rooms.reread().await) {}
    lifecycle.enter(Phase::Ready);
    tracing::info!("ready");
    if let Some(policy) = shop.stores.redis.evicting_policy().await {
        tracing::warn!(policy, "Redis may evict keys, which loses queued orders; set maxmemory-policy to noeviction");
    }
}
