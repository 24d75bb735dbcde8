//! The server settings without which every write fails, or an order can be lost or oversold.
//!
//! The start, every new pooled connection, a periodic check and `doctor` all apply these same rules.

use std::{collections::HashMap, fmt, time::Duration};

use mysql_async::{Conn, Error, prelude::Queryable};
use tokio::time::timeout;

use super::{MigrationError, Mysql};

const START_TIMEOUT: Duration = Duration::from_secs(5);
/// Unlike `SELECT @@name`, this omits a variable that the server or its plugins lack.
pub(super) const SELECT_VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'read_only', \
    'innodb_read_only', 'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'binlog_format', 'unique_checks', \
    'check_constraint_checks', 'max_connections', \
    'rpl_semi_sync_master_enabled', 'rpl_semi_sync_master_wait_point', 'rpl_semi_sync_master_timeout', \
    'rpl_semi_sync_source_enabled', 'rpl_semi_sync_source_wait_point', 'rpl_semi_sync_source_timeout')";

/// Global variables by name.
pub struct ServerVariables(HashMap<String, String>);

/// A requirement that the server does not meet.
#[derive(Debug)]
pub struct Violation {
    /// The name of `doctor`'s check.
    pub check: &'static str,
    pub detail: String,
    pub remedy: String,
}

/// One or more violations.
#[derive(Debug, thiserror::Error)]
pub struct UnsafeServerError(Vec<Violation>);

impl fmt::Display for UnsafeServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages: Vec<_> = self.0.iter().map(|item| format!("{}: {}", item.detail, item.remedy)).collect();
        f.write_str(&messages.join("; "))
    }
}

impl FromIterator<(String, String)> for ServerVariables {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(variables: T) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl ServerVariables {
    pub(super) async fn read(conn: &mut Conn) -> Result<Self, Error> {
        Ok(conn.query::<(String, String), _>(SELECT_VARIABLES).await?.into_iter().collect())
    }

    /// Empty if the server has no such variable.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// The numbers of a version such as `10.11.6-MariaDB`.
    pub fn get_version(&self) -> [u32; 3] {
        let mut numbers = self.get("version").split(['.', '-']).map(|number| number.parse().unwrap_or(0));
        std::array::from_fn(|_| numbers.next().unwrap_or(0))
    }

    /// The prefix of the semi-synchronous source's variables, if it is enabled. MySQL has a plugin for each spelling.
    pub fn get_semi_sync_prefix(&self) -> Option<&'static str> {
        let prefixes = ["rpl_semi_sync_source", "rpl_semi_sync_master"];
        prefixes.into_iter().find(|prefix| self.get(&format!("{prefix}_enabled")) == "ON")
    }

    pub fn find_violations(&self) -> Vec<Violation> {
        let mut violations = Vec::new();
        let version = self.get_version();
        let old_version_defect = match version {
            _ if version < [8, 0, 16] => Some("ignores the CHECK constraint against overselling"),
            [10, 0..6, _] => Some("lacks SKIP LOCKED"),
            _ => None,
        };
        if let Some(defect) = old_version_defect {
            violations.push(Violation {
                check: "mysql",
                detail: format!("server version {} {defect}", self.get("version")),
                remedy: "upgrade to MySQL 8.4 or MariaDB 10.11".into(),
            });
        }

        let mut reject_if = |is_unsafe: fn(&str) -> bool, check, name: &str, expected: &str, consequence: &str| {
            let value = self.get(name);
            if is_unsafe(value) {
                let detail = format!("{name} is {value}, so {consequence}");
                violations.push(Violation { check, detail, remedy: format!("set {name} = {expected}") });
            }
        };
        for name in ["check_constraint_checks", "unique_checks"] {
            let consequence = "the constraints against overselling and duplicate orders are not enforced";
            reject_if(|value| value == "OFF", "mysql.constraints", name, "ON", consequence);
        }
        let data_loss = "a crash can lose confirmed orders and payments";
        let flush_log = "innodb_flush_log_at_trx_commit";
        reject_if(|value| matches!(value, "0" | "2"), "mysql.durability", flush_log, "1", data_loss);
        if self.get("log_bin") == "ON" {
            // Crash recovery rolls back a prepared transaction that did not reach the binlog on disk.
            reject_if(|value| value != "1", "mysql.durability", "sync_binlog", "1", data_loss);
            let consequence = "InnoDB rejects every write at READ COMMITTED";
            reject_if(|value| value == "STATEMENT", "mysql.writable", "binlog_format", "ROW", consequence);
        }
        if let Some(prefix) = self.get_semi_sync_prefix() {
            let name = format!("{prefix}_wait_point");
            let consequence = "an order is readable, and would be confirmed, before a standby has acknowledged it";
            reject_if(|value| value == "AFTER_COMMIT", "mysql.replication", &name, "AFTER_SYNC", consequence);
        }
        violations
    }

    pub(super) fn verify(&self) -> Result<(), UnsafeServerError> {
        let violations = self.find_violations();
        if violations.is_empty() { Ok(()) } else { Err(UnsafeServerError(violations)) }
    }
}

impl Mysql {
    /// Call this before migrating: a server that ignores `CHECK` would create the tables without it.
    pub async fn verify_server_at_start(&self) -> Result<(), MigrationError> {
        let reading = async { ServerVariables::read(&mut self.connect().await?).await };
        let variables = timeout(START_TIMEOUT, reading).await.map_err(|_| {
            MigrationError::Unreachable(format!(
                "reading its variables timed out after {} ms",
                START_TIMEOUT.as_millis()
            ))
        })??;
        Ok(variables.verify()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_failed_checks(variables: &[(&str, &str)]) -> Vec<&'static str> {
        let variables = [("version", "8.4.2")].iter().chain(variables);
        let variables: ServerVariables = variables.map(|&(name, value)| (name.into(), value.into())).collect();
        variables.find_violations().iter().map(|violation| violation.check).collect()
    }

    #[test]
    fn old_versions_are_rejected() {
        for version in ["5.7.44-log", "8.0.15", "10.5.29-MariaDB"] {
            assert_eq!(find_failed_checks(&[("version", version)]), ["mysql"], "{version}");
        }
        for version in ["8.0.16-log", "9.1.0", "10.6.0-MariaDB", "11.4.2-MariaDB", "26.1.0"] {
            assert_eq!(find_failed_checks(&[("version", version)]), [""; 0], "{version}");
        }
    }

    #[test]
    fn both_semi_sync_plugins_are_checked() {
        for prefix in ["rpl_semi_sync_source", "rpl_semi_sync_master"] {
            let (enabled, wait_point) = (format!("{prefix}_enabled"), format!("{prefix}_wait_point"));
            assert_eq!(find_failed_checks(&[(&enabled, "ON"), (&wait_point, "AFTER_COMMIT")]), ["mysql.replication"]);
            assert_eq!(find_failed_checks(&[(&enabled, "OFF"), (&wait_point, "AFTER_COMMIT")]), [""; 0]);
        }
    }

    #[test]
    fn binlog_settings_are_ignored_without_binlog() {
        let variables = [("log_bin", "OFF"), ("sync_binlog", "0"), ("binlog_format", "STATEMENT")];
        assert_eq!(find_failed_checks(&variables), [""; 0]);
    }
}
