//! Replicas on one pair of stores, and the check with which a test ends.

use std::collections::HashSet;
use std::ops::{Deref, Index, Range};

use doorbuster::sandbox::{Process, Replica};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::*;

const AT_ONCE: usize = 64;

/// A replica and its API.
pub struct Node {
    pub api: Api,
    pub replica: Replica,
}

impl Node {
    pub async fn start(settings: &Settings) -> Self {
        let node = Self::spawn(settings);
        node.replica.await_ready().await.unwrap_or_else(|error| panic!("{error:#}"));
        node
    }

    /// For a replica that may never be ready.
    pub fn spawn(settings: &Settings) -> Self {
        let replica = Replica::spawn(BINARY, settings).unwrap_or_else(|error| panic!("{error:#}"));
        Self { api: Api::new(replica.url(), replica.admin_url()), replica }
    }

    pub fn process(&self) -> &Process {
        self.replica.process()
    }

    pub fn log(&self) -> String {
        self.process().log()
    }

    /// How many outages of this store the log shows as started, and as ended.
    pub fn outages(&self, store: &str) -> (usize, usize) {
        let (log, store) = (self.log(), format!(r#""store":"{store}""#));
        let count = |text| log.lines().filter(|line| line.contains(&store) && line.contains(text)).count();
        (count("outage started"), count("outage ended"))
    }

    pub fn is_in_outage(&self, store: &str) -> bool {
        let (started, ended) = self.outages(store);
        started > ended
    }

    pub async fn logs(&self, text: &str) {
        eventually(&format!("the log to say {text:?}"), async || self.log().contains(text)).await;
    }

    /// Kills the replica if it runs, and starts it on the same ports.
    pub async fn restart(&self) {
        self.replica.restart().await.unwrap_or_else(|error| panic!("{error:#}"));
    }
}

impl Deref for Node {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the end of the log of {}\n{}", self.url, self.process().log_tail());
        }
    }
}

pub struct Fleet {
    pub nodes: Vec<Node>,
    pub stores: Stores,
    pub settings: Settings,
    /// Whether each node has a public API.
    sells: Vec<bool>,
}

impl Fleet {
    pub async fn start(replicas: usize) -> Self {
        Self::with(replicas, |settings| settings).await
    }

    pub async fn with(replicas: usize, adjust: impl FnOnce(Settings) -> Settings) -> Self {
        Self::on(Stores::shared().await, replicas, adjust).await
    }

    pub async fn on(stores: Stores, replicas: usize, adjust: impl FnOnce(Settings) -> Settings) -> Self {
        let settings = adjust(stores.settings());
        let nodes = join_all((0..replicas).map(|_| Node::start(&settings))).await;
        Self { nodes, stores, sells: vec![sells(&settings); replicas], settings }
    }

    /// Starts one more replica, with the fleet's settings adjusted.
    pub async fn add(&mut self, adjust: impl FnOnce(Settings) -> Settings) -> &Node {
        let settings = adjust(self.settings.clone());
        self.sells.push(sells(&settings));
        self.nodes.push_mut(Node::start(&settings).await)
    }

    /// The running replicas that have an API.
    pub fn sellers(&self) -> Vec<&Node> {
        let nodes = self.nodes.iter().zip(&self.sells);
        nodes.filter(|(node, sells)| **sells && node.process().is_running()).map(|(node, _)| node).collect()
    }

    /// Creates a sale and waits until every replica serves it.
    pub async fn open_sale(&self, sale: &str, body: Value) -> Reply {
        let created = self.sellers()[0].put_sale(sale, body).await.expect(201);
        let path = format!("/v1/sales/{sale}");
        for node in self.sellers() {
            eventually("every replica to know the sale", async || node.get(&path).await.status == 200).await;
        }
        created
    }

    /// One purchase each by the buyers `buyer-N`, spread over the replicas. The replies are in the buyers' order.
    pub async fn crowd(&self, sale: &str, buyers: Range<usize>) -> Vec<Reply> {
        self.each_buyer(buyers, async |node, buyer| node.buy(sale, buyer).await).await
    }

    /// As [`Fleet::crowd`], but each of them goes on until their order is stored.
    pub async fn winners(&self, sale: &str, buyers: Range<usize>) -> Vec<Reply> {
        self.each_buyer(buyers, async |node, buyer| stored(|| node.buy(sale, buyer)).await).await
    }

    async fn each_buyer(&self, buyers: Range<usize>, buy: impl AsyncFn(&Node, &str) -> Reply) -> Vec<Reply> {
        let nodes = self.sellers();
        let buy = async |n: usize| buy(nodes[n % nodes.len()], &format!("buyer-{n}")).await;
        stream::iter(buyers).map(buy).buffered(AT_ONCE).collect().await
    }

    /// Waits until the queue is drained and the audit holds.
    pub async fn audited(&self, sale: &str) {
        let node = self.sellers()[0];
        let mut last = String::new();
        eventually("the queue to drain and the audit to hold", async || {
            let (stock, audit) = (node.admin_get(&format!("/sales/{sale}/stock")).await, node.audit(sale).await);
            let drained = stock["items"].as_array().is_some_and(|items| items.iter().all(|item| item["queued"] == 0));
            let holds = drained && audit["ok"] == true;
            if !holds && last != audit.text {
                eprintln!("not yet: {stock:?}\n{audit:?}");
                last = audit.text;
            }
            holds
        })
        .await;
    }

    /// The end of a test: the audit holds, exactly the units left are sold, and every replica refuses one more.
    /// The sale must be open to anyone, and no order may be about to expire.
    pub async fn close(&self, sale: &str) {
        self.audited(sale).await;
        let nodes = self.sellers();
        let stock = eventually_some("the stock", async || {
            nodes[0].admin_get(&format!("/sales/{sale}/stock")).await["items"].as_array().cloned()
        });
        for item in stock.await {
            let (id, left) = (item["id"].as_str().unwrap(), item["available"].as_u64().unwrap() as usize);
            let wins = (0..left).map(|n| win(nodes[n % nodes.len()], sale, id));
            let orders: HashSet<String> = stream::iter(wins).buffer_unordered(AT_ONCE).collect().await;
            assert_eq!(orders.len(), left);
            for node in &nodes {
                let buyer = newcomer();
                let answer = async || Some(buy_one(node, sale, id, &buyer).await).filter(|reply| reply.status != 503);
                eventually_some("an answer to one buyer too many", answer).await.refused(409, "sold_out");
            }
        }
        self.audited(sale).await;
    }
}

impl Index<usize> for Fleet {
    type Output = Node;

    fn index(&self, index: usize) -> &Node {
        &self.nodes[index]
    }
}

fn sells(settings: &Settings) -> bool {
    settings.role_name() != "worker"
}

fn newcomer() -> String {
    format!("closer-{}", uuid::Uuid::now_v7())
}

fn buy_one(node: &Node, sale: &str, item: &str, buyer: &str) -> Call {
    node.purchase(sale, buyer, "key", cart(&[(item, 1)]))
}

/// A replica may still hold a flag from before the unit came back, so a refusal is retried too.
async fn win(node: &Node, sale: &str, item: &str) -> String {
    let buyer = newcomer();
    eventually_some(&format!("a unit of {item} that is left to be sold by {}", node.url), async || {
        let reply = buy_one(node, sale, item, &buyer).await;
        match (reply.status, reply.code()) {
            (200 | 201, _) => Some(reply.id()),
            (202 | 429 | 503, _) | (409, "sold_out" | "paused") => None,
            _ => panic!("cannot sell what is left: {reply:?}"),
        }
    })
    .await
}
