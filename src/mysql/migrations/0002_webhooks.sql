-- Delivery reads `events` and writes only here. There are no foreign keys, which would take the sale's lock.

-- Every receiver that has ever been configured, so that a new one is known to be new.
CREATE TABLE IF NOT EXISTS webhook_receivers (
    name VARBINARY(255) NOT NULL PRIMARY KEY
) ENGINE = InnoDB;

-- Every event up to `position` has been delivered, was not wanted, or is in `webhook_retries`.
CREATE TABLE IF NOT EXISTS webhook_cursors (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    receiver VARBINARY(255) NOT NULL,
    position BIGINT UNSIGNED NOT NULL DEFAULT 0,
    -- The lease's random token, or 0.
    holder BIGINT UNSIGNED NOT NULL DEFAULT 0,
    -- The end of the lease, or of the rest after it.
    free_at_ms BIGINT NOT NULL DEFAULT 0,
    -- How many rounds in a row have found the receiver down.
    down_rounds INT UNSIGNED NOT NULL DEFAULT 0,
    last_error BLOB,
    PRIMARY KEY (sale_id, receiver)
) ENGINE = InnoDB;

-- Rows beyond the cursor are left over from before a replay. They count for nothing, and go as it passes them.
CREATE TABLE IF NOT EXISTS webhook_retries (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    receiver VARBINARY(255) NOT NULL,
    sequence BIGINT UNSIGNED NOT NULL,
    event_at_ms BIGINT NOT NULL,
    attempts INT UNSIGNED NOT NULL,
    first_failed_at_ms BIGINT NOT NULL,
    -- NULL once the event has been abandoned.
    due_at_ms BIGINT,
    PRIMARY KEY (sale_id, receiver, sequence),
    KEY by_due (sale_id, receiver, due_at_ms)
) ENGINE = InnoDB;
