//! The faults, and a seed's plan of them. Faults on different targets overlap; each ends by itself.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use rand::prelude::*;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::deployment::Layout;
use crate::history::{Ms, now};
use crate::support::*;
use crate::world::{REPLICAS, SALES, World};

const MEAN_GAP_MS: u64 = 400;
const STRETCH: usize = 6;
/// A calm fault waits for this many new orders, but no longer than `RECOVERY`.
const SELLING: usize = 2;
const RECOVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    Redis,
    Mysql,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KillReplica,
    StopReplica,
    Kill(Store),
    Stop(Store),
    BlockWrites(Store),
    /// The next three strike the connections of one replica.
    Cut(Store),
    Silence(Store),
    LoseReply(Store),
    Flush,
    RestartEmpty,
    DeleteKey,
    Rewind,
    FailOver,
    Switch,
    LosePrimary,
    MoveSlot,
}

/// Each kind's weight in each [`Layout`]. Only a standby's Redis is reached through the proxies.
const KINDS: [(Kind, [u32; 3]); 22] = {
    use {Kind::*, Store::*};
    [
        (KillReplica, [8, 12, 12]),
        (StopReplica, [7, 10, 10]),
        (Kill(Redis), [3, 0, 0]),
        (Kill(Mysql), [1, 1, 1]),
        (Stop(Redis), [3, 2, 2]),
        (Stop(Mysql), [3, 3, 3]),
        (BlockWrites(Redis), [2, 0, 0]),
        (BlockWrites(Mysql), [2, 2, 2]),
        (Cut(Redis), [7, 0, 0]),
        (Cut(Mysql), [7, 10, 10]),
        (Silence(Redis), [6, 0, 0]),
        (Silence(Mysql), [6, 8, 8]),
        (LoseReply(Redis), [10, 0, 0]),
        (LoseReply(Mysql), [10, 14, 14]),
        (Flush, [3, 3, 3]),
        (RestartEmpty, [2, 0, 0]),
        (DeleteKey, [5, 5, 5]),
        (Rewind, [10, 0, 0]),
        (FailOver, [10, 0, 0]),
        (Switch, [0, 3, 4]),
        (LosePrimary, [0, 3, 4]),
        (MoveSlot, [0, 0, 8]),
    ]
};

impl Kind {
    /// Redis may come back with an older state that looks whole. A killed one may not have logged its last second.
    fn rewinds(self) -> bool {
        matches!(self, Self::Rewind | Self::FailOver | Self::Kill(Store::Redis))
    }

    /// It can stop a sale for seconds, until a lock runs out or a store is back.
    fn stalls(self) -> bool {
        !self.rewinds() && !matches!(self, Self::LoseReply(_) | Self::Flush | Self::RestartEmpty | Self::DeleteKey)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    kind: Kind,
    /// The time since the last fault began. Without one, it waits until the fleet sells again.
    gap: Option<Duration>,
    lasts: Duration,
    /// Chooses the replica, or the sale and the key.
    pick: usize,
}

/// Stormy stretches, in which faults pile up, take turns with calm ones, whose faults meet a fleet that is selling.
/// Only the second half rewinds Redis, so that in the first the checker excuses no refused retry.
pub fn plan(random: &mut StdRng, count: usize, layout: Layout) -> Vec<Fault> {
    let fault = |n: usize| {
        let is_calm = (n / STRETCH) % 2 == 1;
        let is_early = layout == Layout::Standby && n < count / 2;
        let is_barred = |kind: Kind| (kind.stalls() && is_calm) || (kind.rewinds() && is_early);
        let weight = |&(kind, weights): &(Kind, [u32; 3])| if is_barred(kind) { 0 } else { weights[layout as usize] };
        let kind = KINDS.choose_weighted(random, weight).unwrap().0;
        let gap = (!is_calm).then(|| Duration::from_millis(random.random_range(0..2 * MEAN_GAP_MS)));
        // A fault on one replica may outlast a keeper's lock, and one on a store its clients' time-outs.
        let longest_ms = if matches!(kind, Kind::StopReplica | Kind::Silence(_)) { 4000 } else { 1200 };
        let lasts = Duration::from_millis(random.random_range(20..longest_ms));
        Fault { kind, gap, lasts, pick: random.random::<u16>().into() }
    };
    (0..count).map(fault).collect()
}

/// The faults that took effect, each with its start and end.
#[derive(Debug, Default)]
pub struct Struck(pub Vec<(Kind, usize, Ms, Ms)>);

impl Struck {
    pub fn first_rewind(&self) -> Option<Ms> {
        self.0.iter().filter(|(kind, ..)| kind.rewinds()).map(|fault| fault.2).min()
    }

    pub fn counts(&self) -> BTreeMap<Kind, usize> {
        let mut counts = BTreeMap::new();
        for (kind, ..) in &self.0 {
            *counts.entry(*kind).or_default() += 1;
        }
        counts
    }
}

pub async fn strike(world: &World, plan: Vec<Fault>, orders: impl Fn() -> usize) -> Struck {
    // Two faults on one target would undo each other, so the second waits.
    let targets: [Mutex<()>; 2 + 3 * REPLICAS] = Default::default();
    let due = stream::iter(plan).then(async |fault| {
        if let Some(gap) = fault.gap {
            sleep(gap).await;
        } else {
            drop(targets[fault.target()].lock().await);
            let before = orders();
            let _ = timeout(RECOVERY, eventually("orders", async || orders() >= before + SELLING)).await;
        }
        fault
    });
    let struck = due.map(async |fault| {
        let _turn = targets[fault.target()].lock().await;
        let begun = now();
        fault.strike(world).await.then(|| (fault.kind, fault.pick % REPLICAS, begun, now()))
    });
    Struck(struck.buffer_unordered(usize::MAX).collect::<Vec<_>>().await.into_iter().flatten().collect())
}

impl Fault {
    fn target(&self) -> usize {
        let member = 2 + 3 * (self.pick % REPLICAS);
        match self.kind {
            Kind::KillReplica | Kind::StopReplica => member + 2,
            Kind::Cut(store) | Kind::Silence(store) | Kind::LoseReply(store) => member + store as usize,
            Kind::Kill(store) | Kind::Stop(store) | Kind::BlockWrites(store) => store as usize,
            _ => Store::Redis as usize,
        }
    }

    /// False if it found nothing to strike.
    async fn strike(&self, world: &World) -> bool {
        let (member, sale) = (&world.members[self.pick % REPLICAS], SALES[self.pick % SALES.len()]);
        let (redis, mysql) = (world.redis.primary_of(sale).await, &world.stores.mysql);
        let proxy = |store| [&member.to_redis, &member.to_mysql][store as usize];
        let process = |store| [redis.process(), mysql.process()][store as usize];
        let pause = sleep(self.lasts);
        match self.kind {
            Kind::KillReplica => {
                member.node.process().kill();
                pause.await;
                // A replica does not start while it cannot migrate; a supervisor would try again.
                eventually("a replica to start", async || member.node.replica.restart().await.is_ok()).await;
            }
            Kind::StopReplica => {
                member.node.process().freeze();
                pause.await;
                member.node.process().thaw();
            }
            Kind::Stop(store) => {
                process(store).freeze();
                pause.await;
                process(store).thaw();
            }
            Kind::Kill(Store::Redis) => redis.restart().await.unwrap(),
            Kind::Kill(Store::Mysql) => mysql.restart().await.unwrap(),
            Kind::BlockWrites(Store::Redis) => {
                redis.command(&["CONFIG", "SET", "min-replicas-to-write", "9"]).await.unwrap();
                pause.await;
                redis.command(&["CONFIG", "SET", "min-replicas-to-write", "0"]).await.unwrap();
            }
            Kind::BlockWrites(Store::Mysql) => {
                // The lock is the one way to stop the writes of an account with every privilege on both servers.
                let mut connection = world.stores.connection().await;
                let lock = mysql_async::prelude::Queryable::query_drop(&mut connection, "FLUSH TABLES WITH READ LOCK");
                let (locked, ()) = tokio::join!(lock, pause);
                connection.disconnect().await.unwrap();
                return locked.is_ok();
            }
            Kind::Cut(store) => {
                proxy(store).refuse();
                pause.await;
                proxy(store).heal();
            }
            Kind::Silence(store) => {
                proxy(store).silence();
                pause.await;
                proxy(store).heal();
            }
            Kind::LoseReply(store) => {
                // Of the calls to Redis, those that reserve or give back units name a buyer.
                let trap = proxy(store).lose_reply(["buyer-", "COMMIT"][store as usize]);
                return timeout(Duration::from_secs(3), trap.sprung()).await.is_ok();
            }
            Kind::Flush => return redis.command(&["FLUSHALL"]).await.is_ok(),
            Kind::RestartEmpty => redis.restart_empty().await.unwrap(),
            Kind::DeleteKey => {
                let mut keys: Vec<String> =
                    serde_json::from_value(redis.command(&["KEYS", "*"]).await.unwrap()).unwrap();
                keys.sort();
                let Some(key) = keys.get(self.pick / SALES.len() % keys.len().max(1)) else { return false };
                return redis.command(&["DEL", key]).await.is_ok_and(|deleted| deleted == 1);
            }
            Kind::Rewind => {
                let snapshot = redis.snapshot().await.unwrap();
                pause.await;
                redis.restart_from(&snapshot).await.unwrap();
            }
            Kind::FailOver => world.fail_over(redis, self.lasts).await,
            Kind::Switch => world.redis.switch(sale).await,
            Kind::LosePrimary => world.redis.lose_primary(sale).await,
            Kind::MoveSlot => world.redis.move_slot(sale, self.lasts / 4).await,
        }
        true
    }
}
