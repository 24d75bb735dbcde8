//! Whether Redis is set up to hold a sale.

use super::{Finding, release};
use crate::{
    config::Settings,
    redis::{ProbeError, Redis, ServerFacts},
};

/// Also gives the handle, if Redis can be used.
pub async fn examine(settings: &Settings) -> (Vec<Finding>, Option<Redis>) {
    let remedy = "check redis.url (host, port, user, password, rediss:// for TLS) and that the server runs";
    let looked = async {
        let redis = Redis::new(settings)?;
        anyhow::Ok((redis.inspect().await?, redis))
    };
    let (servers, redis) = match looked.await {
        Ok(looked) => looked,
        Err(error) => return (vec![Finding::error("redis", format!("cannot be used: {error:#}"), remedy)], None),
    };
    let mut findings: Vec<_> = servers.iter().flat_map(judge).collect();
    findings.push(match redis.try_commands().await {
        Ok(()) => Finding::ok("redis.commands", "scripts, writes and the cache channel are allowed"),
        Err(error) if matches!(error.downcast_ref(), Some(ProbeError::ShardedPublish(_))) => Finding::error(
            "redis.commands",
            error.to_string(),
            "use a server with unsharded PUBLISH, such as a node-based ElastiCache cluster",
        ),
        Err(error) => Finding::error(
            "redis.commands",
            format!("{error:#}"),
            format!(
                "name the primary, not a copy, and allow its user scripts, the keys ~{0}:* and the channels &{0}:* and &{1}",
                settings.redis.prefix, settings.cache.channel
            ),
        ),
    });
    (findings, Some(redis))
}

fn judge(server: &ServerFacts) -> Vec<Finding> {
    let fact = |name: &str| server.info.get(name).map_or("", String::as_str);
    let number = |name: &str| fact(name).parse::<u64>().unwrap_or(0);
    let product = match fact("valkey_version") {
        "" => format!("Redis {} at {}", fact("redis_version"), server.address),
        version => format!("Valkey {version} at {}", server.address),
    };
    let version = if release(fact("redis_version")) >= (7, 0) {
        Finding::ok("redis", product)
    } else {
        Finding::error("redis", product, "upgrade to Redis 7.0 or later, or to Valkey; the scripts need it")
    };
    let eviction = match fact("maxmemory_policy") {
        "noeviction" => Finding::ok("redis.eviction", "noeviction"),
        "" => Finding::warning("redis.eviction", "the server does not tell its policy", "make sure it is noeviction"),
        policy if policy.starts_with("volatile-") => Finding::warning(
            "redis.eviction",
            format!(
                "the policy {policy} evicts no stock or orders, but a full Redis evicts keys with an expiry, such as locks"
            ),
            "set maxmemory-policy noeviction",
        ),
        policy => Finding::error(
            "redis.eviction",
            format!("the policy {policy} lets Redis drop keys in the middle of a sale"),
            "set maxmemory-policy noeviction, on a Redis that nothing else uses",
        ),
    };
    let persistence = match fact("aof_enabled") {
        "1" => Finding::ok("redis.persistence", "append-only file"),
        _ => Finding::warning(
            "redis.persistence",
            "no append-only file: a restart loses orders that are still queued, though none that was confirmed",
            "set appendonly yes",
        ),
    };
    let (used, most) = (number("used_memory") >> 20, number("maxmemory") >> 20);
    let memory = match most {
        0 => Finding::ok("redis.memory", format!("{used} MiB used, with no limit")),
        _ if used * 5 < most * 4 => Finding::ok("redis.memory", format!("{used} of {most} MiB used")),
        _ => Finding::warning(
            "redis.memory",
            format!("{used} of {most} MiB used; once it is full, purchases get 503"),
            "raise maxmemory, or delete old rehearsals",
        ),
    };
    let clock = server.clock_ahead_ms.map(|ahead| Finding::clock("redis.clock", ahead));
    [version, eviction, persistence, memory].into_iter().chain(clock).collect()
}

#[cfg(test)]
mod tests {
    use super::{super::Level, *};

    #[test]
    fn an_old_full_server_with_a_wrong_clock_is_found_out() {
        let info = [("redis_version", "6.2.14"), ("used_memory", "99000000"), ("maxmemory", "100000000")];
        let info = info.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let findings = judge(&ServerFacts { address: "r:1".into(), info, clock_ahead_ms: Some(-2000) });
        let level = |check| findings.iter().find(|finding| finding.check == check).unwrap().level;
        assert_eq!(["redis", "redis.memory", "redis.clock"].map(level), [Level::Error, Level::Warning, Level::Warning]);
    }
}
