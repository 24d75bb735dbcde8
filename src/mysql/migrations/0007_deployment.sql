-- One row that identifies this database, so that two deployments cannot use one `redis.prefix` unnoticed.
CREATE TABLE IF NOT EXISTS deployment (
    id TINYINT UNSIGNED NOT NULL PRIMARY KEY,
    uuid CHAR(36) CHARACTER SET ascii NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO deployment (id, uuid) VALUES (1, UUID());
