//! The demo's deployment: private stores, and replicas that are this same program run as `serve`.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use crate::{
    cli::{random_text, token},
    client::Admin,
    config::Settings,
    guard::Signer,
    sandbox::{self, Mysql, Redis, Replica, Servers},
};

pub struct Fleet {
    // Fields drop in order: the replicas go before their stores.
    pub replicas: Vec<Replica>,
    pub admin_key: String,
    pub buyer_secret: String,
    pub redis: Redis,
    pub mysql: Mysql,
}

impl Fleet {
    pub async fn start(servers: &Servers, replicas: u8) -> Result<Self> {
        let (redis, mysql) = tokio::try_join!(Redis::start(servers), Mysql::start(servers))?;
        let (admin_key, buyer_secret) = (random_text::<16>(), random_text::<16>());
        let settings = sandbox::Settings::new()
            .set("redis.url", redis.url())
            .set("mysql.url", mysql.url())
            .set("auth.admin_key", &admin_key)
            .set("auth.buyer_secret", &buyer_secret)
            // The replicas, both stores and the crowd share this machine's cores.
            .set("http.workers", 1)
            .set("http.drain_ms", 0);
        let program = std::env::current_exe().context("cannot find this program's own file")?;
        let replicas = try_join_all((0..replicas).map(|_| Replica::start(&program, &settings))).await?;
        Ok(Self { replicas, admin_key, buyer_secret, redis, mysql })
    }

    pub fn admin(&self) -> Result<Admin> {
        Ok(Admin::new(&self.replicas[0].admin_url(), self.admin_key.as_str().into())?)
    }

    pub fn signer(&self) -> Result<Signer> {
        token::signer(&Settings::from_layers(&format!("auth.buyer_secret = '{}'", self.buyer_secret), &[])?)
    }
}
