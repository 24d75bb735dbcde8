//! Whether the applied migrations are the ones in this build.

use super::Finding;
use crate::{
    config::Settings,
    mysql::{MigrationError, Mysql},
};

/// Reports only a mismatch: the `mysql` check reports a server that cannot be used.
pub async fn verify_checksums(settings: &Settings) -> Option<Finding> {
    let error = Mysql::new(&settings.mysql).ok()?.verify_migrations().await.err()?;
    let remedy = "run the build that migrated this database, or a later release of it";
    matches!(error, MigrationError::ChecksumMismatch { .. })
        .then(|| Finding::error("mysql.migrations", error.to_string(), remedy))
}
