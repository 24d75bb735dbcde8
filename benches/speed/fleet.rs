//! The product under test: real replicas on a new Redis and an empty database. Closing it holds the orders in the
//! stores against the answers that buyers got, so that no rate is reported for work that was not done.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use doorbuster::sandbox::{Cluster, Redis, RedisOptions, Replica, Settings};
use serde_json::Value;

use crate::{
    admin::{ADMIN_KEY, Admin, HTTP},
    bench::{Bench, until, wait},
    crowd::{Crowd, SALE},
    load::{DROPPED, Generator, Outcome},
    meter::Meter,
    signer::BUYER_SECRET,
};

/// Orders are filled in parts, to bound the memory that prepared requests take.
const FILL_PART: usize = 100_000;

enum Topology {
    Single(Box<Redis>),
    Cluster(Cluster),
}

pub struct Fleet<'a> {
    pub replicas: Vec<Replica>,
    /// For replicas that are started from now on.
    pub settings: Settings,
    bench: &'a Bench,
    topology: Topology,
    sales: Vec<String>,
    buyers: AtomicUsize,
    granted: AtomicUsize,
    /// Purchases whose answer leaves open whether there is an order.
    unknown: AtomicUsize,
}

impl<'a> Fleet<'a> {
    /// The stores, with no replica yet.
    pub fn new(bench: &'a Bench, cluster: bool) -> Result<Self> {
        bench.empty_database()?;
        let (url, topology) = if cluster {
            let cluster = wait(Cluster::start(&bench.servers, RedisOptions::default()))?;
            (cluster.url(), Topology::Cluster(cluster))
        } else {
            let redis = bench.new_redis()?;
            (redis.url(), Topology::Single(Box::new(redis)))
        };
        let settings = Settings::new()
            .set("redis.url", url)
            .set("mysql.url", bench.mysql.url())
            .set("auth.buyer_secret", BUYER_SECRET)
            .set("auth.admin_key", ADMIN_KEY)
            .set("http.workers", 1)
            .set("http.drain_ms", 0);
        let [buyers, granted, unknown] = Default::default();
        Ok(Self { replicas: Vec::new(), settings, bench, topology, sales: Vec::new(), buyers, granted, unknown })
    }

    /// Replicas of role `all`, with `sale` open on each.
    pub fn selling(bench: &'a Bench, replicas: usize, sale: &Value) -> Result<Self> {
        let mut fleet = Self::new(bench, false)?;
        fleet.add("all", replicas)?;
        fleet.open(1, sale)?;
        Ok(fleet)
    }

    pub fn add(&mut self, role: &str, count: usize) -> Result<()> {
        let started = (0..count).map(|_| self.replica(role)).collect::<Result<Vec<_>>>()?;
        self.replicas.extend(started);
        Ok(())
    }

    /// A replica that the caller keeps: it takes no load, and its CPU is not counted.
    pub fn replica(&self, role: &str) -> Result<Replica> {
        wait(Replica::start(&self.bench.options.product, &self.settings.clone().role(role)))
    }

    /// Creates copies of a sale, and waits until every replica has stock of them to offer.
    pub fn open(&mut self, copies: usize, sale: &Value) -> Result<()> {
        self.sales = (0..copies).map(|n| format!("sale-{n}")).collect();
        self.sales.iter().try_for_each(|id| self.admin().put(&format!("/sales/{id}"), sale))?;
        self.sales.iter().try_for_each(|id| self.await_availability(id, "available"))
    }

    /// Waits until every replica shows this for the sale's first item.
    pub fn await_availability(&self, sale: &str, availability: &str) -> Result<()> {
        for replica in &self.replicas {
            let url = format!("{}/v1/sales/{sale}", replica.url());
            let document = || wait(async { HTTP.get(&url).send().await?.json::<Value>().await });
            until(&format!("{sale} to be {availability}"), || {
                Ok(document()?["items"][0]["availability"] == availability)
            })?;
        }
        Ok(())
    }

    pub fn admin(&self) -> Admin {
        Admin(self.replicas[0].admin_url())
    }

    pub fn redis(&self) -> &[Redis] {
        match &self.topology {
            Topology::Single(redis) => std::slice::from_ref(redis),
            Topology::Cluster(cluster) => cluster.nodes(),
        }
    }

    pub fn meter(&self) -> Meter {
        Meter {
            servers: self.replicas.iter().map(|replica| replica.process().pid()).collect(),
            redis: self.redis().iter().map(|redis| redis.process().pid()).collect(),
            mysql: vec![self.bench.mysql.process().pid()],
        }
    }

    pub fn connect(&self, connections: usize) -> Result<Generator> {
        Generator::connect(&self.replicas.iter().map(Replica::address).collect::<Vec<SocketAddr>>(), connections)
    }

    /// The numbers of buyers who have not come before.
    pub fn newcomers(&self, count: usize) -> std::ops::Range<usize> {
        let first = self.buyers.fetch_add(count, Relaxed);
        first..first + count
    }

    /// Every outcome of purchases passes through here, for `close` to check.
    pub fn tally(&self, outcome: Outcome) -> Outcome {
        self.granted.fetch_add(outcome.count(&[201, 202]), Relaxed);
        self.unknown.fetch_add(outcome.count(&[503, DROPPED]), Relaxed);
        outcome
    }

    pub fn granted(&self) -> usize {
        self.granted.load(Relaxed)
    }

    /// One purchase by a newcomer; gives its status.
    pub fn buy(&self, generator: &mut Generator, crowd: &Crowd) -> Result<u16> {
        Ok(self.tally(generator.send_all(crowd.purchases(self.newcomers(1)).iter())?).answers[0].status)
    }

    /// Sells to newcomers until MySQL holds this many orders.
    pub fn fill_to(&self, orders: usize) -> Result<()> {
        let mut generator = self.connect(1024)?;
        while self.granted() < orders {
            let requests = Crowd::DURABLE.purchases(self.newcomers(FILL_PART.min(orders - self.granted())));
            self.tally(generator.send_all(requests.iter())?).only(&[201, 202])?;
        }
        self.drain(SALE)
    }

    pub fn drain(&self, sale: &str) -> Result<()> {
        until("the queue to drain", || Ok(self.admin().stock(sale, "queued")?.iter().all(|&queued| queued == 0)))
            .map(drop)
    }

    /// Drains the queues, counts the orders and runs the audit.
    pub fn close(&self) -> Result<()> {
        self.sales.iter().try_for_each(|sale| self.drain(sale))?;
        let (stored, granted, unknown) = (self.bench.count("orders")?, self.granted(), self.unknown.load(Relaxed));
        let agree = (granted..=granted + unknown).contains(&stored);
        ensure!(agree, "MySQL holds {stored} orders; buyers were granted {granted}, and {unknown} were left unsure");
        self.sales.iter().try_for_each(|sale| self.admin().audit(sale))
    }
}
