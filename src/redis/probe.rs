//! Questions about the Redis servers' own set-up.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use fred::prelude::{Error, Value};
use futures_util::future::{join_all, try_join_all};

use super::{
    Redis,
    link::{Link, code},
    script::{pack, script},
    topology::{Primary, slot_of},
};
use crate::model::{SaleId, Timestamp, Unavailable};

/// The number of probe keys to try for one that hashes to a given primary.
const MAX_PROBE_KEY_COUNT: u32 = 1 << 18;

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    /// Transient: the probe has no result.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Rejected(String),
    #[error(
        "{0}; this server treats PUBLISH as sharded, as ElastiCache Serverless does, but the scripts must publish across hash slots"
    )]
    ShardedPublish(String),
}

/// What one primary says of itself.
pub struct ServerFacts {
    pub address: String,
    /// The fields of `INFO`.
    pub info: HashMap<String, String>,
    /// `None` if the server does not tell its time.
    pub clock_ahead_ms: Option<i64>,
}

impl Redis {
    /// A primary's eviction policy, if it can evict keys that have no expiry. It asks by `INFO`, since managed services deny `CONFIG`.
    pub async fn evicting_policy(&self) -> Option<String> {
        let primaries = self.0.topology.primaries().await;
        let answers = join_all(primaries.iter().map(|primary| primary.link.send("INFO", vec!["memory".into()]))).await;
        answers.into_iter().find_map(|info| {
            let info = info.ok()?.into_string()?;
            let policy = info.lines().find_map(|line| line.strip_prefix("maxmemory_policy:"))?;
            policy.starts_with("allkeys-").then(|| policy.into())
        })
    }

    pub async fn inspect(&self) -> anyhow::Result<Vec<ServerFacts>> {
        let primaries = self.0.topology.primaries().await;
        ensure!(!primaries.is_empty(), "no sentinel or cluster node names a primary");
        try_join_all(primaries.iter().map(|primary| facts(&primary.link))).await
    }

    /// Tries what an ACL or a read-only copy may deny. The lock expires, and a message is only ever a hint.
    pub async fn try_commands(&self) -> anyhow::Result<()> {
        self.fleet_lock("doctor").try_take().await.ok().context("a script that writes a key was refused")?;
        Ok(self.probe_scripts().await?)
    }

    /// Runs a script on each primary that publishes on every channel, as the scripts of a purchase do.
    pub async fn probe_scripts(&self) -> Result<(), ProbeError> {
        let primaries = self.0.topology.primaries().await;
        let results = join_all(primaries.iter().map(|primary| self.probe_primary(primary))).await;
        // A rejection outranks a success, which outranks an unavailable node: one node's outage is no verdict.
        let result = results.into_iter().max_by_key(|result| match result {
            Err(ProbeError::Unavailable(_)) => 0,
            Ok(()) => 1,
            Err(_) => 2,
        });
        result.unwrap_or_else(|| Err(ProbeError::Unavailable("no primary is known".into())))
    }

    async fn probe_primary(&self, primary: &Arc<Primary>) -> Result<(), ProbeError> {
        let keys = &self.0.keys;
        let server = &primary.link.server;
        let key = (0..MAX_PROBE_KEY_COUNT)
            .map(|index| keys.get_probe_key(index))
            .find(|key| self.0.topology.is_slot_owner(primary, slot_of(key)))
            .ok_or_else(|| ProbeError::Unavailable(format!("{server} owns no hash slot")))?;
        let channels =
            pack(&[&keys.stock_channel, &keys.wake_channel, &keys.stored_channel(&self.0.origin)].as_slice());
        let reply = self.evaluate(script!("probe", "allow-oom"), vec![key], vec![Value::Bytes(channels.into())]).await;
        let reply = reply.map_err(|error| {
            let cause = error.details().split(", with args").next().unwrap_or_default();
            // Redis 6 cannot compile a script that has flags.
            if code(&error) == "NOPERM"
                || cause.starts_with("ERR Error compiling")
                || cause.starts_with("ERR unknown command")
            {
                ProbeError::Rejected(format!(
                    "{server} rejects the scripts, which need Redis 7.0 or later and EVAL: {cause}"
                ))
            } else {
                ProbeError::Unavailable(format!("{server}: {cause}"))
            }
        })?;
        let rejection: Option<(String, String)> = rmp_serde::from_slice(reply.as_bytes().unwrap_or_default())
            .map_err(|error| ProbeError::Unavailable(format!("{server}: cannot decode the probe's reply: {error}")))?;
        let Some((channel, cause)) = rejection else { return Ok(()) };
        let message = format!("{server}: a script cannot publish on {channel}: {cause}");
        let is_cross_slot = ["same slot", "non local key", "CROSSSLOT"].iter().any(|text| cause.contains(text));
        Err(if is_cross_slot { ProbeError::ShardedPublish(message) } else { ProbeError::Rejected(message) })
    }

    pub async fn has_keeper(&self, sale: &SaleId) -> Result<bool, Unavailable> {
        self.keeper_lock(sale).is_held_by_another().await
    }
}

async fn facts(link: &Link) -> anyhow::Result<ServerFacts> {
    link.connect().await.map_err(|error| in_words(link, &error))?;
    let sent = Timestamp::now();
    let reply = link.send("INFO", Vec::new()).await.map_err(|error| in_words(link, &error))?;
    let text = reply.into_string().unwrap_or_default();
    let fields = text.lines().filter_map(|line| line.split_once(':'));
    let info: HashMap<_, _> = fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let clock = info.get("server_time_usec").and_then(|micros| micros.parse::<i64>().ok());
    let clock_ahead_ms = clock.map(|micros| Timestamp::from_ms(micros / 1000).ms_outside(sent, Timestamp::now()));
    Ok(ServerFacts { address: link.server.to_string(), info, clock_ahead_ms })
}

fn in_words(link: &Link, error: &Error) -> anyhow::Error {
    anyhow!("{}", link.blame(error).details())
}
