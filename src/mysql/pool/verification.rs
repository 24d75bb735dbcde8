//! Keeps the pools off a server that does not meet the requirements, whether a failover or `SET GLOBAL` caused that.

use mysql_async::{Conn, Error};
use tokio::time::Instant;

use super::{Lane, Mysql};
use crate::{
    model::Unavailable,
    mysql::{
        requirements::{SELECT_VARIABLES, ServerVariables, UnsafeServerError},
        sql::Fields,
    },
};

impl Mysql {
    /// Checks the server behind the open connections. A violation is logged as an outage.
    pub async fn verify_server(&self) -> Result<(), Unavailable> {
        let read = |fields: &mut Fields| Some((fields.get()?, fields.get()?));
        let rows: Vec<(String, String)> = self.query(Lane::Background, SELECT_VARIABLES.into(), read).await?;
        self.enforce_requirements(&ServerVariables::from_iter(rows)).map_err(|error| {
            self.0.health.reachable.failed(error);
            Unavailable::Mysql
        })
    }

    pub(super) async fn connect_and_verify(&self) -> Result<Conn, Error> {
        let mut conn = self.connect().await?;
        self.enforce_requirements(&ServerVariables::read(&mut conn).await?)
            .map_err(|error| Error::Other(error.into()))?;
        Ok(conn)
    }

    fn enforce_requirements(&self, variables: &ServerVariables) -> Result<(), UnsafeServerError> {
        variables.verify().inspect_err(|_| *self.0.rejected_at.lock() = Some(Instant::now()))
    }
}
