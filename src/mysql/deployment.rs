//! The identity of a deployment: all replicas that use one database.

use super::{Lane, Mysql, sql::Fields};
use crate::model::Unavailable;

impl Mysql {
    /// It includes the database's name, so that a copy under another name is another deployment.
    pub async fn get_deployment_id(&self) -> Result<String, Unavailable> {
        let sql = "SELECT CONCAT(COALESCE(MIN(uuid), ''), '/', HEX(DATABASE())) FROM deployment";
        let rows = self.session(Lane::Background).await?.query(sql.into(), Fields::get::<String>).await?;
        rows.into_iter().next().ok_or(Unavailable::Unreadable)
    }
}
