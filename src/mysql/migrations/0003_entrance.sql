-- One row for each sale that needs passes. `head` is the number of its log's last row; writers take turns at its lock.
CREATE TABLE IF NOT EXISTS rooms (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL PRIMARY KEY,
    -- Tells this sale from a deleted one of the same name.
    first_epoch BIGINT UNSIGNED NOT NULL,
    -- Signs passes and tickets, and seeds the draw.
    secret BINARY(32) NOT NULL,
    head BIGINT UNSIGNED NOT NULL
) ENGINE = InnoDB;

-- Everything that has happened in a waiting room, a batch of entries to a row, numbered without a gap.
CREATE TABLE IF NOT EXISTS room_log (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    number BIGINT UNSIGNED NOT NULL,
    entries MEDIUMBLOB NOT NULL,
    PRIMARY KEY (sale_id, number)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS blocklist (
    kind ENUM ('addresses', 'buyers') NOT NULL,
    value VARBINARY(255) NOT NULL,
    reason TEXT,
    created_at_ms BIGINT NOT NULL,
    PRIMARY KEY (kind, value)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

-- Replicas poll this one row, and read the blocklist only when it has moved.
CREATE TABLE IF NOT EXISTS blocklist_revision (
    id TINYINT NOT NULL PRIMARY KEY,
    revision BIGINT UNSIGNED NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO blocklist_revision VALUES (1, 0);
