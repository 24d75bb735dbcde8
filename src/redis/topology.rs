//! Sends a command to the primary that holds its key: a lone server, the one that sentinels name, or a cluster node.
//!
//! Each primary has a link of its own, and finding them is a task of its own, so a sick node delays only its own keys.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use fred::error::{Error, ErrorKind};
use fred::types::{Value, config::Server};
use fred::util::redis_keyslot;
use futures_util::future::join_all;
use rand::seq::IndexedRandom;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::dialer::{Deployment, Dialer};
use super::discovery::{ALL_SLOTS, Discovery, Primaries, announced};
use super::link::{CALL_TIMEOUT, Connection, Link, code, spoils_connection, within};
use crate::config;
use crate::telemetry::Health;

const DISCOVER_EVERY: Duration = Duration::from_millis(250);
const RECHECK_EVERY: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub struct Primary {
    pub link: Link,
    health: Health,
    used: AtomicBool,
}

impl Primary {
    fn new(link: Link) -> Arc<Self> {
        Arc::new(Self { link, health: Health::new("redis"), used: AtomicBool::new(false) })
    }

    fn note(&self, sent: Instant, reply: Result<Value, Error>) -> Result<Value, Error> {
        self.used.store(true, Relaxed);
        match &reply {
            Err(error) if spoils_connection(error) => self.health.failed(self.link.blame(error).details()),
            // A read-only server says this too. The script's text is sent next, and that reply decides.
            Err(error) if code(error) == "NOSCRIPT" => {}
            _ => self.health.answered(sent.into_std()),
        }
        reply
    }

    /// Lets an outage end although no sale needs this server. A script, since a read-only server answers a ping.
    async fn recheck(&self) {
        if !self.used.swap(false, Relaxed) && !self.health.is_up() {
            let _ = self.note(
                Instant::now(),
                self.link.send("EVAL", vec!["#!lua flags=allow-oom\nreturn 1".into(), 0.into()]).await,
            );
        }
    }
}

struct Routes {
    dialer: Dialer,
    ranges: ArcSwap<Vec<(RangeInclusive<u16>, Arc<Primary>)>>,
    /// Cancelled once the first search for the primaries has ended, well or not.
    searched: CancellationToken,
}

impl Routes {
    fn find(&self, slot: u16) -> Option<Arc<Primary>> {
        self.ranges.load().iter().find(|(slots, _)| slots.contains(&slot)).map(|(_, primary)| primary.clone())
    }

    fn primaries(&self) -> Vec<Arc<Primary>> {
        let mut primaries: Vec<_> = self.ranges.load().iter().map(|(_, primary)| primary.clone()).collect();
        primaries.sort_by_key(Arc::as_ptr);
        primaries.dedup_by(|one, other| Arc::ptr_eq(one, other));
        primaries
    }

    /// The primary at this address, which is added to `known` if it is new.
    fn at(&self, server: &Server, known: &mut Vec<Arc<Primary>>) -> Arc<Primary> {
        let found = known.iter().find(|primary| primary.link.server == *server).cloned();
        found.unwrap_or_else(|| known.push_mut(Primary::new(self.dialer.link(server))).clone())
    }

    /// A server that is no longer a primary loses its link, and with it any subscriber.
    fn replace(&self, found: Primaries) {
        let mut known = self.primaries();
        let before = known.len();
        let ranges = found.into_iter().map(|(slots, server)| (slots, self.at(&server, &mut known))).collect();
        self.ranges.store(Arc::new(ranges));
        for primary in &known[before..] {
            tracing::info!(server = %primary.link.server, "found a Redis primary");
        }
    }

    /// While nobody answers, the last answer stands.
    async fn discover(self: Arc<Self>, mut discovery: Discovery) {
        let health = Health::new("redis_discovery");
        loop {
            match discovery.ask(&self.dialer).await {
                Ok(found) => {
                    health.ok();
                    self.replace(found);
                }
                Err(error) => health.failed(error.details()),
            }
            self.searched.cancel();
            sleep(DISCOVER_EVERY).await;
        }
    }

    async fn recheck(self: Arc<Self>) {
        loop {
            sleep(RECHECK_EVERY).await;
            join_all(self.primaries().iter().map(|primary| primary.recheck())).await;
        }
    }
}

pub struct Topology {
    routes: Arc<Routes>,
    clustered: bool,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

impl Topology {
    pub fn new(settings: &config::Redis) -> anyhow::Result<Self> {
        let (dialer, deployment) = Dialer::new(settings)?;
        let routes = Arc::new(Routes { dialer, ranges: ArcSwap::default(), searched: CancellationToken::new() });
        let clustered = matches!(deployment, Deployment::Cluster { .. });
        let mut tasks = vec![tokio::spawn(routes.clone().recheck())];
        let mut discover = |discovery| tasks.push(tokio::spawn(routes.clone().discover(discovery)));
        match deployment {
            Deployment::Single(server) => {
                routes.ranges.store(Arc::new(vec![(ALL_SLOTS, Primary::new(routes.dialer.link(&server)))]));
                routes.searched.cancel();
            }
            Deployment::Sentinel { sentinels, service } => discover(Discovery::Sentinel { sentinels, service }),
            Deployment::Cluster { seeds } => {
                let members = seeds.iter().map(|seed| routes.dialer.link(seed)).collect();
                discover(Discovery::Cluster { seeds, members });
            }
        }
        Ok(Self { routes, clustered, _tasks: tasks.into_iter().map(AbortOnDropHandle::new).collect() })
    }

    /// Every primary known, once the first search has ended.
    pub async fn primaries(&self) -> Vec<Arc<Primary>> {
        self.routes.searched.cancelled().await;
        self.routes.primaries()
    }

    pub fn is_slot_owner(&self, primary: &Arc<Primary>, slot: u16) -> bool {
        self.routes.find(slot).is_some_and(|owner| Arc::ptr_eq(&owner, primary))
    }

    pub async fn primary(&self, slot: u16) -> Result<Arc<Primary>, Error> {
        if let Some(primary) = self.routes.find(slot) {
            return Ok(primary);
        }
        let _ = tokio::time::timeout(CALL_TIMEOUT, self.routes.searched.cancelled()).await;
        self.routes.find(slot).ok_or_else(no_primary)
    }

    pub async fn send(&self, slot: u16, command: &'static str, args: &[Value]) -> Result<Value, Error> {
        let start = Instant::now();
        let primary = self.primary(slot).await?;
        match primary.link.send(command, args.to_vec()).await {
            Err(error) if is_redirection(&error) && !self.clustered => {
                let advice = "it is part of a cluster, so redis.url must begin with redis-cluster://";
                primary.note(start, Err(Error::new(ErrorKind::Config, advice)))
            }
            Err(error) if is_redirection(&error) => {
                let left = CALL_TIMEOUT.saturating_sub(start.elapsed());
                within(left, Box::pin(self.follow(slot, command, args, primary, error))).await
            }
            reply => primary.note(start, reply),
        }
    }

    /// A redirected command has not run. While a slot moves, a sale's keys are on two nodes and both say TRYAGAIN.
    async fn follow(
        &self,
        slot: u16,
        command: &'static str,
        args: &[Value],
        mut primary: Arc<Primary>,
        mut redirection: Error,
    ) -> Result<Value, Error> {
        let mut known = self.routes.primaries();
        for hop in 0.. {
            // Two nodes that disagree point at each other.
            if hop > 0 {
                sleep(RETRY_PAUSE).await;
            }
            primary = match target(&redirection, &primary.link.server) {
                Some(server) => self.routes.at(&server, &mut known),
                None => self.primary(slot).await?,
            };
            let sent = Instant::now();
            let reply = match code(&redirection) {
                "ASK" => primary.link.send_asking(command, args.to_vec()).await,
                _ => primary.link.send(command, args.to_vec()).await,
            };
            match primary.note(sent, reply) {
                Err(error) if is_redirection(&error) => redirection = error,
                reply => return reply,
            }
        }
        Err(redirection)
    }

    /// A connection of its own for the subscriber. A cluster passes every message to every node, so any will do.
    pub async fn subscriber(&self) -> Result<Connection, Error> {
        let mut primaries = self.primaries().await;
        if primaries.iter().any(|primary| primary.health.is_up()) {
            primaries.retain(|primary| primary.health.is_up());
        }
        let primary = primaries.choose(&mut rand::rng()).ok_or_else(no_primary)?;
        primary.link.subscriber().await.map_err(|error| primary.link.blame(&error))
    }
}

pub fn slot_of(key: &str) -> u16 {
    redis_keyslot(key.as_bytes())
}

fn is_redirection(error: &Error) -> bool {
    matches!(code(error), "MOVED" | "ASK" | "TRYAGAIN")
}

/// The server in `MOVED <slot> <host>:<port>` or `ASK <slot> <host>:<port>`.
fn target(redirection: &Error, from: &Server) -> Option<Server> {
    let (host, port) = redirection.details().split(' ').nth(2)?.rsplit_once(':')?;
    Some(announced(host, port.parse().ok()?, from))
}

fn no_primary() -> Error {
    Error::new(ErrorKind::Routing, "no primary is known")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirection_names_its_server_in_any_form() {
        let target = |text| target(&Error::new(ErrorKind::Cluster, text), &Server::new("seed", 1));
        assert_eq!(target("MOVED 7 10.0.0.2:6380"), Some(Server::new("10.0.0.2", 6380)));
        assert_eq!(target("ASK 7 fd00::2:6380"), Some(Server::new("fd00::2", 6380)));
        assert_eq!(target("MOVED 7 :6380"), Some(Server::new("seed", 6380)));
        assert_eq!(target("TRYAGAIN Multiple keys request during rehashing of slot"), None);
    }
}
