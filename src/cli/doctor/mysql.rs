//! Whether MySQL is set up to keep what it has confirmed.

use super::{Finding, Level};
use crate::{
    config::{BinlogMode, Settings},
    mysql::{Mysql, ServerFacts, ServerVariables},
};

/// A semi-synchronous timeout below one hour can elapse before an operator has replaced the standby.
const MIN_SEMI_SYNC_TIMEOUT_MS: u64 = 3_600_000;

/// Also gives the handle, if the tables can be read.
pub async fn examine(settings: &Settings, replica_count: u32) -> (Vec<Finding>, Option<Mysql>) {
    let remedy =
        "check mysql.url (host, port, user, password), mysql.tls, and that the server runs and has the database";
    let looked = async {
        let mysql = Mysql::new(&settings.mysql)?;
        anyhow::Ok((mysql.inspect().await?, mysql))
    };
    match looked.await {
        Ok((server, mysql)) => {
            (judge(&server, settings.sync.binlog, replica_count), server.pending_migrations.is_empty().then_some(mysql))
        }
        Err(error) => (vec![Finding::error("mysql", format!("cannot be used: {error}"), remedy)], None),
    }
}

fn judge(server: &ServerFacts, mode: BinlogMode, replica_count: u32) -> Vec<Finding> {
    let variable = |name: &str| server.variables.get(name);
    let oldest_tested = if server.is_mariadb { [10, 11, 0] } else { [8, 4, 0] };
    let product = format!("{} {}", if server.is_mariadb { "MariaDB" } else { "MySQL" }, variable("version"));
    let version = if server.variables.get_version() >= oldest_tested {
        Finding::ok("mysql", product)
    } else {
        Finding::warning("mysql", format!("{product} is untested"), "upgrade to MySQL 8.4 or MariaDB 10.11")
    };
    // Not a requirement of the start, since a failover passes through this state.
    let writable = match ["read_only", "innodb_read_only"].into_iter().find(|name| variable(name) != "OFF") {
        None => Finding::ok("mysql.writable", "read_only and innodb_read_only are off"),
        Some(name) => Finding::error(
            "mysql.writable",
            format!("the server is read-only: {name} is {}", variable(name)),
            "name the primary in mysql.url",
        ),
    };
    let tables = match server.pending_migrations.as_slice() {
        [] => Finding::ok("mysql.tables", "up to date"),
        pending => Finding::warning(
            "mysql.tables",
            format!("not migrated yet: {}", pending.join(", ")),
            "run `doorbuster migrate`, or start a replica",
        ),
    };
    let unreadable = match (variable("log_bin"), variable("binlog_format")) {
        ("ON", "ROW") => server.binlog_refusal.as_deref(),
        ("ON", _) => Some("binlog_format is not ROW"),
        _ => Some("log_bin is off"),
    };
    let remedy = "turn on log_bin with binlog_format = ROW, and grant REPLICATION SLAVE and REPLICATION CLIENT; \
                  or set sync.binlog = \"off\"";
    let binlog = match (mode, unreadable) {
        (BinlogMode::Off, _) => Finding::ok("mysql.binlog", "not followed, as sync.binlog says"),
        (_, None) => Finding::ok("mysql.binlog", "readable, so outside edits of stock are seen at once"),
        (BinlogMode::On, Some(cause)) => {
            Finding::error("mysql.binlog", format!("sync.binlog is on, but {cause}"), remedy)
        }
        (BinlogMode::Auto, Some(cause)) => Finding::warning(
            "mysql.binlog",
            format!("outside edits of stock wait for sync.reconcile_ms: {cause}"),
            remedy,
        ),
    };
    let mut findings = vec![
        version,
        writable,
        tables,
        Finding::ok("mysql.constraints", "CHECK and UNIQUE constraints are enforced"),
        Finding::ok("mysql.durability", "every commit is flushed to disk"),
        check_replication(&server.variables),
        check_connection_limit(server, replica_count),
        binlog,
        Finding::clock("mysql.clock", server.clock_ahead_ms),
    ];
    let violations = server.variables.find_violations();
    findings.retain(|finding| {
        finding.level == Level::Error || violations.iter().all(|violation| violation.check != finding.check)
    });
    findings.extend(violations.into_iter().map(|item| Finding::error(item.check, item.detail, item.remedy)));
    findings
}

fn check_replication(variables: &ServerVariables) -> Finding {
    const CHECK: &str = "mysql.replication";
    let Some(prefix) = variables.get_semi_sync_prefix() else {
        return Finding::ok(CHECK, "semi-synchronous replication is off");
    };
    let name = format!("{prefix}_timeout");
    match variables.get(&name).parse::<u64>() {
        Ok(timeout_ms) if timeout_ms < MIN_SEMI_SYNC_TIMEOUT_MS => Finding::warning(
            CHECK,
            format!(
                "after {timeout_ms} ms without a standby the server commits alone, and a failover loses those orders"
            ),
            format!("set {name} = {}", u32::MAX),
        ),
        _ => Finding::ok(CHECK, "semi-synchronous at AFTER_SYNC"),
    }
}

fn check_connection_limit(server: &ServerFacts, replica_count: u32) -> Finding {
    const CHECK: &str = "mysql.connections";
    let per_replica = Mysql::get_max_connections();
    let required = i64::from(replica_count) * per_replica as i64;
    let arithmetic = format!("{replica_count} replicas x {per_replica} connections = {required}");
    let server_limit = server.variables.get("max_connections").parse().unwrap_or(0);
    let limits = [("max_connections", server_limit), ("max_user_connections", server.max_user_connections)];
    let exceeded = limits.into_iter().filter(|(_, limit)| (1..required).contains(limit));
    let exceeded: Vec<_> = exceeded.map(|(name, limit)| format!("{name} is {limit}")).collect();
    if exceeded.is_empty() {
        return Finding::ok(CHECK, format!("{arithmetic}, within the server's limits"));
    }
    Finding::warning(
        CHECK,
        format!("{arithmetic}, but {}", exceeded.join(" and ")),
        format!("raise the limit to at least {required}, or pass the fleet's largest size as --replicas"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level(check: &str, mode: BinlogMode, changed: (&str, &str)) -> Level {
        let sound = [
            ("version", "8.4.2"),
            ("read_only", "OFF"),
            ("innodb_read_only", "OFF"),
            ("innodb_flush_log_at_trx_commit", "1"),
            ("log_bin", "ON"),
            ("sync_binlog", "1"),
            ("binlog_format", "ROW"),
        ];
        let variables = sound.into_iter().chain([changed]).map(|(name, value)| (name.into(), value.into())).collect();
        let server = ServerFacts {
            is_mariadb: false,
            variables,
            max_user_connections: 0,
            pending_migrations: vec![],
            binlog_refusal: None,
            clock_ahead_ms: 0,
        };
        judge(&server, mode, 1).iter().find(|finding| finding.check == check).unwrap().level
    }

    #[test]
    fn each_unsafe_variable_is_found_out() {
        for (check, mode, changed, expected) in [
            ("mysql", BinlogMode::Auto, ("version", "5.7.44-log"), Level::Error),
            ("mysql", BinlogMode::Auto, ("version", "8.0.36"), Level::Warning),
            ("mysql.writable", BinlogMode::Auto, ("read_only", "ON"), Level::Error),
            ("mysql.durability", BinlogMode::Auto, ("innodb_flush_log_at_trx_commit", "2"), Level::Error),
            ("mysql.durability", BinlogMode::Auto, ("sync_binlog", "0"), Level::Error),
            ("mysql.binlog", BinlogMode::Auto, ("binlog_format", "MIXED"), Level::Warning),
            ("mysql.binlog", BinlogMode::On, ("log_bin", "OFF"), Level::Error),
            ("mysql.binlog", BinlogMode::Off, ("log_bin", "OFF"), Level::Ok),
        ] {
            assert_eq!(level(check, mode, changed), expected, "{changed:?}");
            assert_eq!(level(check, mode, ("", "")), Level::Ok);
        }
    }
}
